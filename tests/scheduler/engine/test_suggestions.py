from scheduler.engine.forecast import forecast
from scheduler.engine.snapshot import NEVER
from scheduler.engine.suggestions import suggest
from scheduler.engine.trials import Trials
from tests.scheduler.engine.builders import HOUR, NOW, job, node, running, simulation


def suggestions(policy, *things, is_cut=False, **offers):
    """For the last job, as (seconds from now, change, words)."""
    pool, ours = simulation(policy, *things), things[-1]
    expected = forecast(pool, [ours.id]).starts.get(ours.id, NEVER)
    found = suggest(Trials(pool, is_cut=is_cut), ours, expected, **offers)
    return [(each.start - NOW, each.change, each.words) for each in found]


def gap_of(seconds):
    return node(cpus=2), running(1, limit=seconds), job(2, cpus=2, limit=HOUR)


def test_a_shorter_limit_that_fits_the_gap_with_a_minute_to_spare():
    words = "with a limit of 40 minutes or less"
    for gap in (41 * 60, 45 * 60 + 59):
        assert suggestions("backfill", *gap_of(gap), job(3, limit=HOUR)) == [
            (0, {"time_limit_s": 2400}, words)
        ]


def test_a_job_without_a_limit_is_offered_one():
    assert suggestions("backfill", *gap_of(2 * HOUR + 60), job(3))[0][1] == {"time_limit_s": 7200}


def test_a_limit_that_changes_nothing_is_not_offered():
    assert suggestions("fcfs", *gap_of(HOUR), job(3, limit=2 * HOUR)) == []


def test_nothing_is_offered_to_a_job_that_starts_within_a_minute_or_is_held():
    assert suggestions("strict", node(cpus=2), running(1, limit=50), job(2, cpus=2)) == []
    assert suggestions("strict", node(), job(2, cpus=2, held=True)) == []


def test_the_smallest_change_comes_first():
    holders = running(1, cpus=2, limit=HOUR), running(2, cpus=4, limit=9 * HOUR)
    assert suggestions("strict", node(cpus=8), *holders, job(3, cpus=8)) == [
        (HOUR, {"cpus": 4}, "with 4 CPUs or fewer"),
        (0, {"cpus": 2}, "with 2 CPUs or fewer"),
    ]


def test_a_job_that_can_never_fit_is_offered_the_most_that_does():
    assert suggestions("strict", node(cpus=10), job(1, cpus=12)) == [
        (0, {"cpus": 10}, "with 10 CPUs or fewer")
    ]


def test_a_job_is_never_told_to_do_without_gpus():
    assert suggestions("strict", node(cpus=2, gpus=1), running(1, gpus=[0]), job(2, gpus=1)) == []


def test_a_job_that_is_short_of_two_things_is_offered_both_at_once():
    pool = node(cpus=8, memory_mb=8192), running(1, cpus=5, memory_mb=6144)
    assert suggestions("strict", *pool, job(2, cpus=4, memory_mb=4096, limit=HOUR)) == [
        (0, {"cpus": 3, "memory_mb": 2048}, "with 3 CPUs and 2 GB of memory")
    ]


def test_what_a_profile_advises_is_offered_if_it_helps_and_only_where_it_is_less():
    things = node(cpus=8), running(1, cpus=4), job(2, cpus=8, limit=60)
    found = suggestions("strict", *things, advised={"cpus": 2, "time_limit_s": 600})
    assert (0, {"cpus": 2}, "with 2 CPUs, as its last profile advises") in found
    assert len(suggestions("strict", *things, advised={"cpus": 6})) == 1


def test_another_pool_is_offered_if_the_job_starts_sooner_there():
    ours = job(2)
    pools = {
        name: lambda limit=limit: (
            Trials(simulation("strict", node(), running(9, limit=limit))),
            ours,
        )
        for name, limit in (("quick", 600), ("slow", 2 * HOUR))
    }
    assert suggestions("strict", node(), running(1, limit=HOUR), ours, pools=pools) == [
        (600, {"pool": "quick"}, "in the pool quick")
    ]


def test_where_jobs_ahead_are_left_out_only_a_start_at_once_is_offered():
    holders = running(1, cpus=2, limit=HOUR), running(2, cpus=4, limit=9 * HOUR)
    found = suggestions("strict", node(cpus=8), *holders, job(3, cpus=8), is_cut=True)
    assert [start for start, *_ in found] == [0]


def test_when_time_is_up_the_search_ends_without_an_error():
    pool = simulation("backfill", *gap_of(HOUR), ours := job(3))
    assert suggest(Trials(pool, lambda: True), ours) == []
