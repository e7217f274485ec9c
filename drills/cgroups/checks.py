"""Runs inside the guest, against the real worker under the shipped units.

Each check returns what it saw.
"""

import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

from drills.cgroups.server import Attempt, StandInServer, until

PREFIX, PASSED = "drill: ", "All checks passed."
BOOT_OPTION = "systemd.unit=checks.service"
JOBS = Path("/sys/fs/cgroup/system.slice/shunter-jobs.service")
UNITS = Path("/etc/systemd/system")
SHOW_CPUS = "awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status"
HOLD = f"{SHOW_CPUS}; sleep 600"
FILL_200_MB = "python3 -c 'b\"x\" * (200 << 20)'"
LIMITS = ("cpu.max", "cpuset.cpus", "memory.max", "memory.swap.max", "pids.max")
DELEGATING_UNIT = """\
[Service]
Type=exec
Delegate=yes
KillMode=process
ExecStart=sh -c 'cd /sys/fs/cgroup/system.slice/%n; mkdir -p a; echo 0 > a/cgroup.procs; \
    echo +memory > cgroup.subtree_control; sleep 600 & touch /run/%n; exec sleep 600'
"""


def shell(command: str) -> str:
    return subprocess.getoutput(command)


def restart_worker(server: StandInServer, settings: str = "") -> str:
    """Return the confinement that the new worker reports."""
    Path("/etc/shunter-worker.env").write_text(
        f"SHUNTER_URL={server.url}\nSHUNTER_JOIN_TOKEN=trial\n{settings}\n"
    )
    subprocess.run("systemctl daemon-reload && systemctl restart shunter-worker", shell=True)
    server.last_report = None
    return until(lambda: server.last_report)["confinement"]


def cgroup_of(attempt: Attempt) -> Path:
    [folder] = JOBS.glob(f"job-*-{attempt.id}")
    return folder


def limits(attempt: Attempt) -> dict[str, str]:
    return {name: (cgroup_of(attempt) / name).read_text().strip() for name in LIMITS}


def the_worker_has_cgroups(server: StandInServer) -> object:
    assert restart_worker(server) == "cgroup"
    return shell("uname -r; systemctl --version | head -1").split("\n")


def a_job_has_its_limits_and_cannot_leave_its_cpu(server: StandInServer) -> object:
    job = server.start(f"echo $(id -un) $(taskset -c 0-3 {SHOW_CPUS}); sleep 600", memory_mb=100)
    assert job.first_line() == "daemon 0"
    seen = limits(job)
    job.cancel()
    assert list(seen.values()) == ["100000 100000", "0", str(100 << 20), "0", "4096"]
    return seen


def hyperthreads_stay_together(server: StandInServer) -> object:
    jobs = []
    for cpus in (1, 2, 1):
        jobs.append(server.start(HOLD, cpus))
        jobs[-1].first_line()
    for job in jobs:
        job.cancel()
    seen = [job.first_line() for job in jobs]
    assert seen == ["0", "2-3", "1"]
    return seen


def the_kernel_kills_a_job_at_its_memory_limit(server: StandInServer) -> object:
    ending = server.start(f"{FILL_200_MB}; true", memory_mb=50).wait()
    assert (ending["outcome"], "kernel" in ending["detail"]) == ("out_of_memory", True)
    return ending["detail"]


def a_step_runs_in_the_jobs_cgroup(server: StandInServer) -> object:
    allocation = {"job": 1, "nodes": ["n"], "rank": 0, "cpus": 1, "gpus": 0, "runs_once": True}
    allocation |= {"grace_s": 5, "secret": "secret", "token": "token"}
    script = "srun sh -c 'cat /proc/self/cgroup; sleep 600'"
    job = server.start(script, allocation=allocation, memory_mb=100)
    assert job.first_line().endswith(cgroup_of(job).name)
    limit_mb = int(limits(job)["memory.max"]) >> 20
    assert limit_mb == 100 + 2 * 32
    job.cancel()
    return f"{job.first_line()}, with {limit_mb} MB"


def mpi_ranks_stay_on_the_jobs_cpus(server: StandInServer) -> object:
    other = server.start(HOLD, 2)
    other.first_line()
    job = server.start(f"mpirun --mca plm isolated -np 2 {SHOW_CPUS}", 2)
    job.wait()
    other.cancel()
    seen = sorted(job.output.decode().split())
    assert seen in (["2", "3"], ["2-3", "2-3"])
    return seen


def jobs_keep_their_limits_through_a_restart(server: StandInServer) -> object:
    script = f"{SHOW_CPUS}; until [ -e /run/go ]; do sleep 1; done; {FILL_200_MB}"
    old = server.start(script, 2, memory_mb=50)
    old.first_line()
    before = limits(old)
    assert restart_worker(server) == "cgroup"
    new = server.start(SHOW_CPUS, 2)
    assert (old.first_line(), new.first_line(), limits(old)) == ("0-1", "2-3", before)
    Path("/run/go").touch()
    assert old.wait()["outcome"] == "out_of_memory"
    return old.wait()["detail"]


def a_killed_supervisor_leaves_nothing(server: StandInServer) -> object:
    job = server.start("(setsid env -i sleep 601 &); echo $PPID; sleep 601")
    os.kill(int(job.first_line()), signal.SIGKILL)
    assert (job.wait()["outcome"], shell("pgrep -fx 'sleep 601'")) == ("lost", "")
    return job.wait()["detail"]


def a_node_that_declares_too_many_cpus_throttles(server: StandInServer) -> object:
    restart_worker(server, "SHUNTER_WORKER_OPTIONS=--cpus 8\nSHUNTER_PROCESSES_PER_CPU=20")
    busy = "for n in 1 2 3 4; do timeout 10 yes > /dev/null & done; wait"
    job = server.start(f'TIMEFORMAT="$({SHOW_CPUS}) %P"; time ({busy})')
    cpus, percent = job.first_line().split()
    assert (cpus, float(percent) < 120) == ("0-3", True)
    return f"four busy processes on CPUs {cpus} used {percent}% of one"


def a_job_cannot_pass_its_process_limit(server: StandInServer) -> object:
    job = server.start("exec sh -c 'for n in $(seq 30); do sleep 600 & done'")
    assert (job.wait()["outcome"], "fork" in job.first_line()) == ("failed", True)
    return job.first_line()


def no_cgroup_outlives_its_job(server: StandInServer) -> object:
    seen = {each.name for each in JOBS.iterdir() if each.is_dir()}
    assert seen <= {"idle", ".control"}
    return sorted(seen)


def root_uses_no_cgroup_that_was_not_delegated(server: StandInServer) -> object:
    assert restart_worker(server, "SHUNTER_CGROUP=") == "affinity"
    seen = server.start("cat /proc/self/cgroup").first_line()
    assert seen.endswith("worker.service")
    return seen


def a_worker_under_another_account_pins_only(server: StandInServer) -> object:
    (UNITS / "shunter-worker.service.d").mkdir()
    (UNITS / "shunter-worker.service.d/user.conf").write_text("[Service]\nUser=daemon\n")
    assert restart_worker(server) == "affinity"
    assert server.start(SHOW_CPUS).first_line() == "0"
    return shell("journalctl -o cat -u shunter-worker | grep -o 'Jobs get no cgroups.*'")


def a_unit_that_delegates_its_own_cgroup_cannot_restart(server: StandInServer) -> object:
    """Show why the jobs have a unit of their own."""
    (UNITS / "delegating.service").write_text(DELEGATING_UNIT)
    shell("systemctl daemon-reload; systemctl start delegating")
    until(Path("/run/delegating.service").exists)
    shell("systemctl restart delegating")
    status = shell("systemctl show -P ExecMainStatus delegating")
    assert status == "219"
    return f"exit status {status}/CGROUP"


CHECKS = (
    the_worker_has_cgroups,
    a_job_has_its_limits_and_cannot_leave_its_cpu,
    hyperthreads_stay_together,
    the_kernel_kills_a_job_at_its_memory_limit,
    a_step_runs_in_the_jobs_cgroup,
    mpi_ranks_stay_on_the_jobs_cpus,
    jobs_keep_their_limits_through_a_restart,
    a_killed_supervisor_leaves_nothing,
    a_node_that_declares_too_many_cpus_throttles,
    a_job_cannot_pass_its_process_limit,
    no_cgroup_outlives_its_job,
    root_uses_no_cgroup_that_was_not_delegated,
    a_worker_under_another_account_pins_only,
    a_unit_that_delegates_its_own_cgroup_cannot_restart,
)


def main() -> None:
    if BOOT_OPTION not in Path("/proc/cmdline").read_text():
        sys.exit("These checks change the machine's services. Run `python -m drills.cgroups`.")
    server = StandInServer()
    for check in CHECKS:
        name = check.__name__.replace("_", " ")
        try:
            print(f"{PREFIX}ok: {name}: {check(server)}")
        except Exception:
            print(f"{PREFIX}FAILED: {name}", traceback.format_exc(), sep="\n")
            print(*server.attempts.values(), sep="\n")
            print(shell("journalctl -n 40; cat /var/lib/shunter-worker/nodes/*/*/supervisors.log"))
            return
    print(PREFIX + PASSED)


if __name__ == "__main__":
    main()
