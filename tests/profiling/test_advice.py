import pytest
from hypothesis import given
from hypothesis import strategies as st

from profiling.series.advice import AdviceInput, advise, better_request
from tests.profiling.builders import line, own_lines, run_with_request

pytestmark = pytest.mark.django_db

MINUTE = own_lines(60)
IDLE_GPU = own_lines(60, more=",GPUUtilization=0,GPUMemMB=0")


def tasks(*seconds, **each):
    return MINUTE + "".join(own_lines(s, step=0, task=n, **each) for n, s in enumerate(seconds))


@pytest.mark.parametrize(
    ("text", "job", "message", "change"),
    [
        (
            MINUTE,
            {"memory_mb": 8192},
            "It asked for 8 GB of memory and held at most 100 MB, so 128 MB is enough.",
            {"memory_mb": 128},
        ),
        (MINUTE, {"memory_mb": 90}, "held 100 MB, over its limit of 90 MB", {"memory_mb": 128}),
        (
            MINUTE,
            {"memory_mb": 8192, "outcome": "out_of_memory"},
            "its real need is unknown. Try 16 GB.",
            {"memory_mb": 16384},
        ),
        (
            MINUTE,
            {"cpus": 8},
            "kept 1.0 busy on average, 1.0 at most, so 1 is enough.",
            {"cpus": 1},
        ),
        (
            own_lines(60, cores=lambda at: 16 if at == 9 else 1),
            {"cpus": 16},
            "Ask for 3, though any bursts on more will then take longer.",
            {"cpus": 3},
        ),
        (
            line("RSS=1i,CPUTime=48,CPUUtilization=80,Interval=60", step="batch"),
            {"cpus": 8},
            "Ask for 2, though any bursts",
            {"cpus": 2},
        ),
        (MINUTE, {"time_limit_s": 86_400}, "asked for 1 d and took 1 min", {"time_limit_s": 300}),
        (MINUTE, {"time_limit_s": 60, "outcome": "timeout"}, "Try 2 min.", {"time_limit_s": 120}),
        (IDLE_GPU, {"gpus": 2}, "Its 2 GPUs were never used.", {"gpus": 0}),
        (IDLE_GPU, {"gpus": 1, "outcome": "running"}, "Its GPU went unused for 1 min.", {}),
        (
            own_lines(60, more=",GPUUtilization=2,GPUMemMB=900"),
            {"gpus": 1},
            "Its GPU was busy 2.0% of the time.",
            {},
        ),
        (tasks(20, 21, 60), {"cpus": 4}, "task 2 on n1 ran for 1 min, against 20 s for", {}),
        (
            tasks(60, 60, cores=lambda at: 0.2) + own_lines(60, step=0, task=2),
            {"cpus": 3},
            "task 2 on n1 used 1 min of CPU time, against 12 s",
            {},
        ),
        (
            own_lines(70, lambda at: 100 + 10 * at),
            {"memory_mb": 1000, "outcome": "running"},
            "from 110 MB to 800 MB in 1 min 9 s, which may be a leak. At that rate it reaches",
            {},
        ),
    ],
    ids=range(14),
)
def test_each_usage_pattern_gets_its_advice(text, job, message, change):
    [advice] = run_with_request(text, **job).advice
    assert message in advice.message
    assert advice.change == change


@pytest.mark.parametrize(
    ("text", "job"),
    [
        (MINUTE, {"memory_mb": 200, "cpus": 1, "time_limit_s": 400}),
        (MINUTE, {"memory_mb": 8192, "cpus": 8, "time_limit_s": 9999, "outcome": "failed"}),
        (MINUTE, {"memory_mb": 8192, "cpus": 8, "outcome": "running"}),
        (MINUTE, {"memory_mb": 8192, "cpus": 8, "elapsed_s": 120}),
        (MINUTE, {"gpus": 1}),
        (own_lines(60, more=",GPUUtilization=70"), {"gpus": 1}),
        (tasks(50, 55, 60), {"cpus": 4}),
        (own_lines(60, lambda at: 100 if at < 30 else 900), {}),
        (own_lines(60, lambda at: 20 * min(at, 38)), {}),
        (own_lines(60, lambda at: 100 + 40 * (at % 20)), {}),
        (own_lines(9, lambda at: 100 * at), {"outcome": "running"}),
        (line(host="n1") + line(host="n2", at=100) + line(host="n2", at=200), {}),
    ],
    ids=[
        *("a fair request", "it failed", "it still runs", "half of it was not watched"),
        *("no GPU samples", "a busy GPU", "even tasks", "one jump", "it levels off", "a sawtooth"),
        *("it is loading", "it was requeued"),
    ],
)
def test_no_advice_is_given_without_evidence(text, job):
    assert run_with_request(text, **job).advice == []


@given(st.integers(1, 2**30), st.none() | st.integers(0, 2**38), st.floats(0, 1e6))
def test_a_job_killed_for_memory_is_never_told_to_ask_for_less(asked, peak, seconds):
    seen = {"peak_memory_kib": peak, "elapsed_s": seconds, "covered_s": seconds}
    signs = {"mean_cores": 0, "peak_cores": 0}
    case = AdviceInput(
        memory_mb=asked, cpus=64, time_limit_s=10**8, outcome="out_of_memory", signs=signs, **seen
    )
    [(name, more)] = better_request(advise(case)).items()
    assert (name, more > asked) == ("memory_mb", True)


@given(st.integers(1, 2**22), st.integers(1, 2**32))
def test_advised_memory_covers_the_peak_and_draws_no_further_advice(asked, peak):
    def advised(memory_mb):
        case = AdviceInput(memory_mb=memory_mb, peak_memory_kib=peak, outcome="succeeded")
        return better_request(advise(case)).get("memory_mb")

    if better := advised(asked):
        assert (better * 1024 > peak, advised(better)) == (True, None)


def test_a_straggler_that_release_0_1_0_stored_still_gets_its_advice():
    stored = {"step": "0", "task": "2", "host": "n1", "ran_longer": True}
    stored |= {"seconds": 60, "usual_seconds": 20}
    [advice] = advise(AdviceInput(signs={"straggler": stored}))
    assert "ran for 1 min, against 20 s" in advice.message
