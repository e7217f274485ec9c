"""Real jobs under real supervisors. The tests check the line protocol on the node's disk."""

import shlex
import textwrap

import pytest

from profiling.series import lines
from shunter.node import spool
from shunter.node.record import Record
from tests.shunter.node.builders import LocalNode, as_root, python

MIB = 1024


def burn(seconds):
    return python(f"while time.process_time() < {seconds}: pass")


def hold(mib, seconds):
    return python(f"held = b'x' * ({mib} << 20); time.sleep({seconds})")


class SpooledProfile:
    def __init__(self, node):
        text = "".join(file.read_text() for file in spool.waiting(node.folder))
        parsed = lines.parse(enumerate(text.splitlines()), cluster="c", precision="s", now=None)
        assert parsed.faults == []
        self.tasks = {(s.step, s.task): list(points.values()) for s, points in parsed.batch.items()}
        assert sum(map(len, self.tasks.values())) == text.count("\n"), "two in one second"

    def values(self, field, step=None):
        chosen = (samples for key, samples in self.tasks.items() if step in (None, key[0], key))
        return [each[field] for samples in chosen for each in samples if field in each]

    def total(self, field, step=None):
        return sum(self.values(field, step))

    def peak(self, field, step=None):
        return max(self.values(field, step))


def profiled(node, script, outcome="succeeded", **fields):
    ending, output = node.run(script, **{"profile_interval_s": 1, "sample_backlog": 2**26} | fields)
    assert ending["outcome"] == outcome, (ending, output)
    profile = SpooledProfile(node)
    profile.output, profile.ending = output, ending
    return profile


def test_eight_cpu_seconds_are_reported_within_two_percent(node):
    profile = profiled(node, f"shunter step -n 2 -- {burn(4)}")
    assert profile.total("CPUTime", "0") == pytest.approx(8, rel=0.02)
    assert profile.total("CPUTime", ("0", "1")) == pytest.approx(4, rel=0.02)
    assert profile.total("CPUTime", "batch") < 0.8


@pytest.mark.parametrize("prefix", ["", "shunter step --"])
def test_no_cpu_time_is_lost_in_short_lived_children_or_orphans(node, prefix):
    work = f"for n in $(seq 10); do {burn(0.1)}; done; ({burn(1)} &) | cat"
    profile = profiled(node, f"{prefix} bash -c {shlex.quote(work)}")
    assert 2 <= profile.total("CPUTime", "0" if prefix else "batch") < 2.4
    assert profile.total("CPUTime") < 3


def test_a_child_that_nobody_reaps_keeps_what_it_was_seen_to_use(node):
    code = """
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if not os.fork():
            while time.process_time() < 0.5: pass
            time.sleep(2)
            os._exit(0)
        try: os.wait()
        except ChildProcessError: pass
        while time.process_time() < 0.5: pass
    """
    assert profiled(node, python(code)).total("CPUTime") == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("prefix", ["", "shunter step --"])
def test_no_io_is_lost(node, tmp_path, prefix):
    work = f"head -c 80M /dev/zero > {tmp_path}/f; cksum {tmp_path}/f"
    profile = profiled(node, f"{prefix} bash -c {shlex.quote(work)}")
    step = "0" if prefix else "batch"
    assert profile.total("WriteMB", step) == pytest.approx(80, abs=0.1)
    assert profile.total("ReadMB", step) == pytest.approx(160, abs=0.5)
    assert profile.total("WriteMB") < 82


def test_a_job_shorter_than_an_interval_has_a_sample_and_no_gpu_field(node):
    [sample] = profiled(node, "true", profile_interval_s=60).tasks["batch", "0"]
    assert {"RSS", "CPUTime", "Interval"} <= sample.keys()
    assert not any(name.startswith("GPU") for name in sample)


def test_a_longer_interval_gives_fewer_samples_and_keeps_the_peak(node):
    profile = profiled(node, f"sleep 1.5; {hold(100, 2.5)}; sleep 1", profile_interval_s=600)
    assert len(profile.tasks["batch", "0"]) == 2
    assert profile.peak("RSS") == pytest.approx(110 * MIB, abs=12 * MIB)


def test_without_an_interval_nothing_is_written_and_the_limit_still_holds(node):
    fields = {"profile_interval_s": None, "memory_mb": 50}
    assert profiled(node, hold(200, 60), "out_of_memory", **fields).tasks == {}


def test_a_job_that_the_server_withdraws_does_not_run(node):
    ending, output = node.run("echo ran", refusal="it was withdrawn")
    assert (ending["detail"], output) == ("could not start: it was withdrawn", "")


def test_steps_are_numbered_and_not_counted_under_batch_or_each_other(node):
    profile = profiled(node, f"shunter step {hold(200, 2)}\nshunter step -n 2 {hold(60, 2)}")
    assert profile.tasks.keys() == {("batch", "0"), ("0", "0"), ("1", "0"), ("1", "1")}
    assert profile.peak("RSS", "0") == pytest.approx(200 * MIB, abs=20 * MIB)
    assert profile.peak("HWM", "1") == pytest.approx(60 * MIB, abs=10 * MIB)
    assert profile.peak("HWM", "batch") < 50 * MIB
    assert profile.peak("JobHWM") == pytest.approx(200 * MIB, abs=20 * MIB)


def test_a_steps_tasks_know_their_ranks_and_the_worst_exit_code_is_the_steps(node):
    task = 'echo $SHUNTER_STEP_ID $SHUNTER_TASK_ID $SHUNTER_TASKS "$(cat)"; exit $SHUNTER_TASK_ID'
    script = (
        f"echo in | shunter step -n 2 sh -c {shlex.quote(task)} | sort; echo ${{PIPESTATUS[1]}}"
    )
    script += "\nshunter step no-such-program; echo $?\nshunter step sh -c 'kill $$'; echo $?"
    assert profiled(node, script, env={"SHUNTER_NODE_RANK": "1"}).output.splitlines() == [
        *("0 2 2 in", "0 3 2 ", "3"),
        *("shunter: Cannot run no-such-program: No such file or directory.", "127", "143"),
    ]


def test_what_a_shell_used_before_it_became_a_step_stays_its_own(node):
    script = f"({burn(1)}; head -c 50M /dev/zero > /dev/null; exec shunter step true); true"
    profile = profiled(node, script, profile_interval_s=60)
    assert profile.total("CPUTime", "batch") >= 0.95
    assert profile.total("WriteMB", "batch") == pytest.approx(50, abs=1)


def test_a_step_within_a_step_counts_once(node):
    inner = shlex.quote(f"sleep 1.9; shunter step {burn(2)}; true")
    profile = profiled(node, f"shunter step bash -c {inner}; true")
    assert profile.total("CPUTime", "1") == pytest.approx(2, abs=0.1)
    assert profile.total("CPUTime", "0") < 0.8


def test_a_step_runs_whatever_python_the_job_has_chosen_and_without_a_shebang(node, tmp_path):
    (tmp_path / "plain").write_text("echo $PYTHONHOME $1")
    (tmp_path / "plain").chmod(0o755)
    script = f"PYTHONHOME=/no shunter step {tmp_path}/plain x"
    assert profiled(node, script, env={"PATH": "/usr/bin:/bin"}).output == "/no x\n"


def test_a_signal_to_a_step_reaches_its_tasks(node, tmp_path):
    task = f"trap 'exit 7' TERM; touch {tmp_path}/ready; while :; do sleep 0.05; done"
    script = f"shunter step sh -c {shlex.quote(task)} &\n"
    script += f"until [ -e {tmp_path}/ready ]; do sleep 0.05; done; kill $!; wait $!; echo $?"
    assert profiled(node, script).output == "7\n"


def test_malformed_step_messages_are_ignored(node):
    code = """
        import socket
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.connect(os.environ["SHUNTER_STEP_SOCKET"])
        for text in ("\\xff", "[]", '["begin", 1e9, 0, []]', '["begin", 1, 0, []]',
                     '["task", 5, 1]', '["end", [NaN]]', '["reaped", 1, [1, 2, 3, 4, 5, 6], 0]'):
            connection.send(text.encode())
        time.sleep(1.2)
    """
    assert profiled(node, python(code)).total("CPUTime") < 1


@as_root
def test_a_job_under_another_account_is_sampled_with_its_uid(node):
    profile = profiled(node, "head -c 10M /dev/zero > /dev/null; sleep 0.3", account="nobody")
    assert profile.total("WriteMB") == pytest.approx(10, abs=0.1)
    assert ",uid=65534," in spool.waiting(node.folder)[0].read_text()


FORKS = """
    held = bytearray(b'x') * (200 << 20)
    for _ in range(4):
        if not os.fork():
            {child}
            os._exit(0)
    for _ in range(4): os.wait()
"""


def test_pages_that_forks_share_count_once(node):
    profile = profiled(node, python(FORKS.format(child="time.sleep(3)")), memory_mb=400)
    assert profile.peak("RSS") > 900 * MIB
    assert profile.peak("JobHWM") == pytest.approx(205 * MIB, abs=15 * MIB)


def test_pages_that_forks_have_copied_count_for_each(node):
    child = "held[::4096] = b'y' * (50 << 10); time.sleep(60)"
    ending = profiled(
        node, python(FORKS.format(child=child)), "out_of_memory", memory_mb=400
    ).ending
    assert ending["detail"].endswith("and its limit is 400 MB")
    assert ending["signal"] in (9, 15)


@pytest.mark.parametrize(
    "code",
    [
        """
        os.ftruncate(file := os.memfd_create("x"), 150 << 20)
        for each in (maps := [mmap.mmap(file, 0) for _ in range(2)]):
            each[::4096] = b'y' * (150 << 8)
        """,
        """
        for each in (maps := [mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE) for _ in range(3)]):
            each[::4096] = b'y' * (100 << 8)
            each.madvise(mmap.MADV_FREE)
        """,
    ],
    ids=["mapped twice", "freed lazily"],
)
def test_memory_that_only_seems_held_does_not_kill(node, code):
    script = python(f"import mmap\n{textwrap.dedent(code)}\ntime.sleep(2)")
    assert profiled(node, script, memory_mb=220).ending["exit_code"] == 0


def test_the_limit_holds_after_the_first_thread_has_exited_and_during_a_grace(node):
    code = """
        import ctypes, signal, threading
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        def grow(): time.sleep(2); held = b'x' * (200 << 20); time.sleep(600)
        threading.Thread(target=grow).start()
        ctypes.CDLL(None).pthread_exit(0)
    """
    limits = {"memory_mb": 100, "time_limit_s": 1, "grace_s": 600}
    assert (
        profiled(node, f"trap '' TERM; {python(code)}", "timeout", **limits).peak("PSS") > 100 * MIB
    )


def test_shared_memory_counts_once(node):
    code = """
        import mmap
        shared = mmap.mmap(-1, 150 << 20)
        os.fork(); os.fork()
        shared[::4096] = b'y' * (len(shared) // 4096)
        time.sleep(3)
    """
    profile = profiled(node, python(code), memory_mb=250)
    assert profile.peak("JobHWM") == pytest.approx(160 * MIB, abs=20 * MIB)


@pytest.mark.parametrize("after", ["time.sleep(1.5)", "os._exit(0)"], ids=["lives on", "ends"])
def test_a_spike_between_samples_is_in_the_peak(node, after):
    code = f"""
        held = b'x' * (50 << 20)
        time.sleep(2.1)
        spike = b'x' * (350 << 20); time.sleep(0.1); del spike
        {after}
    """
    assert 400 * MIB <= profiled(node, python(code)).peak("JobHWM") < 420 * MIB


@pytest.fixture(scope="module")
def gigabyte(tmp_path_factory):
    file = tmp_path_factory.mktemp("mapped") / "gigabyte"
    with file.open("wb") as opened:
        opened.truncate(2**30)
    yield file
    file.unlink()


MAP = "m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ); m[::4096]"


@pytest.mark.parametrize(
    ("use", "is_seen_mapped"),
    [
        ("while f.readinto(buffer): pass", False),
        (f"{MAP}; time.sleep(1.5)", True),
        (f"{MAP}; m.close(); time.sleep(1.5)", False),
        (f"{MAP}; os._exit(0)", False),
    ],
    ids=["streamed", "mapped", "mapped between polls", "mapped at the end"],
)
def test_file_pages_are_not_the_jobs_memory(node, gigabyte, use, is_seen_mapped):
    code = f"""
        import mmap
        buffer, f = bytearray(b'x') * (20 << 20), open('{gigabyte}', 'rb', buffering=0)
        time.sleep(1.1)
        {use}
    """
    profile = profiled(node, python(code), memory_mb=100)
    assert 20 * MIB < profile.peak("JobHWM") < 40 * MIB
    assert profile.peak("FileRSS") >= 1024 * MIB or not is_seen_mapped


def test_a_job_over_its_limit_gets_no_grace(node):
    script = f"trap '' TERM; {hold(100, 600)} & {hold(100, 600)}"
    profile = profiled(node, script, "out_of_memory", memory_mb=150, grace_s=600)
    assert profile.ending["signal"] == 9
    assert profile.peak("JobHWM") > 150 * MIB


def test_a_full_disk_skips_samples_and_loses_no_cpu_time(node, tmp_path):
    spool.folder_of(node.folder).touch()  # A file, where the folder should be.
    script = f"{burn(0.5)}; sleep 2; rm {spool.folder_of(node.folder)}; sleep 1"
    profile = profiled(node, script)
    assert profile.peak("Skipped") >= 2
    assert profile.total("CPUTime") >= 0.5


def test_the_backlog_is_bounded_and_the_last_sample_still_fits(tmp_path):
    full, chunk = spool.Spool(Record(tmp_path / "active" / "a"), 3 * spool.FILE_BYTES), "x" * 2**16
    assert [full.append(chunk) for _ in range(8)] == [True] * 6 + [False] * 2
    spool.waiting(tmp_path)[0].unlink()
    assert [full.append(chunk) for _ in range(3)] == [True, True, False]
    assert full.append("last", is_last=True)


NVML = """
import os, pathlib, types
class NVMLError(Exception): pass
def nvmlInit(): pass
def nvmlDeviceGetHandleByIndex(index): return index
def nvmlDeviceGetHandleByUUID(name): return name
def nvmlDeviceGetUtilizationRates(device): return types.SimpleNamespace(gpu={4: 80}.get(device, 0))
def nvmlDeviceGetComputeRunningProcesses(device):
    pids = pathlib.Path(__file__).with_name("pids").read_text().split() if device == 4 else []
    return [types.SimpleNamespace(pid=int(pid), usedGpuMemory=3 << 30) for pid in pids]
"""


def test_gpu_use_goes_to_the_task_that_holds_the_gpu(tmp_path, monkeypatch):
    (tmp_path / "pynvml.py").write_text(NVML)
    (tmp_path / "pids").touch()
    monkeypatch.syspath_prepend(tmp_path)
    node = LocalNode(tmp_path)
    script = f"shunter step sh -c 'echo $$ > {tmp_path}/pids; sleep 4'"
    profile = profiled(node, script, gpus=[0, 1])
    node.launcher.close()
    assert (profile.peak("GPUMemMB", "0"), profile.peak("GPUUtilization", "0")) == (3072, 80)
    assert min(profile.values("GPUUtilization", "batch")) == 0


def test_the_time_limit_holds_while_the_gpu_driver_hangs(tmp_path, monkeypatch):
    (tmp_path / "pynvml.py").write_text(NVML + "import time\ndef nvmlInit(): time.sleep(600)")
    monkeypatch.syspath_prepend(tmp_path)
    node = LocalNode(tmp_path)
    profile = profiled(node, "sleep 600", "timeout", gpus=[0], time_limit_s=1)
    node.launcher.close()
    assert profile.values("GPUMemMB") == []
