from scheduler.engine import Placement, Quota
from tests.scheduler.engine.builders import NOW, cycle, job, node, running, simulation, switches


def test_a_short_job_slips_in_and_a_long_one_waits_behind_the_reservation():
    pool = simulation("backfill", node(cpus=8), running(1, cpus=4, limit=100))
    arrivals = {
        0: job(2, cpus=8, limit=10),
        1: job(3, waited=-1, cpus=4, limit=50),
        2: job(4, waited=-2, cpus=4, limit=200),
    }
    for second, arrival in arrivals.items():
        pool.submit(arrival)
        pool.cycle(NOW + second)
    assert pool.step(until=NOW + 51)
    assert list(pool.starts) == [3]
    while pool.step():
        pass
    assert {n: each.started_at - NOW for n, each in pool.starts.items()} == {3: 1, 2: 100, 4: 110}


def test_a_job_held_back_is_blocked_by_the_reserved_job():
    holder = running(1, cpus=4, limit=100)
    waits = cycle("backfill", node(cpus=8), holder, job(2, cpus=8), job(3, cpus=4, limit=200)).waits
    assert (waits[2].code, waits[2].blocked_by) == ("resources", [1])
    assert waits[2].figures["reserved_at"] == NOW + 100
    assert (waits[3].code, waits[3].blocked_by) == ("reservation", [2])
    assert waits[3].message == "it would use the room that is reserved for job 2"


def test_jobs_that_wait_for_gpus_do_not_keep_the_cores_idle():
    for limit in (None, 3600):
        holders = [running(n + 1, gpus=[n], limit=limit) for n in range(4)]
        more = [job(n, priority=5, gpus=1, limit=limit) for n in range(10, 15)]
        wide = [job(n, priority=-1, cpus=16, limit=limit and 2 * limit) for n in range(20, 25)]
        starts = cycle("backfill", node(cpus=64, gpus=4), *holders, *more, *wide).starts
        assert list(starts) == [20, 21, 22]


def test_a_long_job_may_use_what_is_left_over_and_no_more():
    pool = node(cpus=8), running(1, cpus=4, limit=100), job(2, cpus=6)
    assert list(cycle("backfill", *pool, job(3, cpus=3), job(4), job(5), job(6)).starts) == [4, 5]


def test_memory_is_reserved_too():
    pool = node(cpus=8, memory_mb=8), running(1, memory_mb=4, limit=100), job(2, memory_mb=7)
    assert list(cycle("backfill", *pool, job(3, memory_mb=2), job(4, memory_mb=1)).starts) == [4]


def test_a_job_that_ends_just_as_the_reservation_begins_may_start():
    pool = node(cpus=2), running(1, limit=100), job(2, cpus=2)
    assert list(cycle("backfill", *pool, job(3, limit=101), job(4, limit=100)).starts) == [4]


def test_a_reservation_is_not_tied_to_one_of_two_nodes_that_would_both_do():
    holders = running(1, "a", cpus=4, limit=100), running(2, "b", cpus=4, limit=100)
    queue = job(3, cpus=8), job(4, cpus=4), job(5, cpus=4)
    decisions = cycle("backfill", node("a", 8), node("b", 8), *holders, *queue)
    assert decisions.starts == {4: [Placement("a")]}
    assert decisions.waits[5].code == "reservation"


def test_behind_a_job_without_a_limit_only_jobs_with_one_may_take_the_room():
    pool = node(cpus=8), running(1, cpus=4), job(2, cpus=6)
    decisions = cycle("backfill", *pool, job(3, cpus=2), job(4, cpus=2, limit=10**6))
    assert list(decisions.starts) == [4]
    assert decisions.waits[2].figures["reserved_at"] is None


def test_a_job_past_its_limit_is_about_to_end_so_nothing_slips_in():
    pool = node(cpus=2), running(1, limit=10, ran=15), job(2, cpus=2), job(3, limit=1)
    assert not cycle("backfill", *pool).starts


def test_a_later_job_may_not_use_up_the_reserved_jobs_quota():
    pool = node(cpus=4), running(1, cpus=2, limit=100), job(2, cpus=4, owner="ann")
    later = job(3, limit=10, owner="ann"), job(4, limit=10, owner="bob")
    decisions = cycle("backfill", *pool, *later, quotas=[Quota(jobs=1, user="ann")])
    assert list(decisions.starts) == [4]
    assert (decisions.waits[3].code, decisions.waits[3].blocked_by) == ("reservation", [2])


def test_a_reservation_waits_for_nodes_that_are_connected():
    nodes = [node(name) for name in "abcd"]
    holders = running(1, "b", limit=500), running(2, "c", limit=100), running(3, "d", limit=300)
    network = switches(left="a b", right="c d")
    decisions = cycle("backfill", *nodes, *holders, job(4, nodes=2), job(5), switches=network)
    assert decisions.waits[4].figures["reserved_at"] == NOW + 300
    assert decisions.starts == {5: [Placement("a")]}


def test_under_fcfs_the_first_job_that_does_not_fit_ends_the_pass():
    decisions = cycle("fcfs", node(cpus=4), running(1), job(2), job(3, cpus=4), job(4), job(5, 1))
    assert list(decisions.starts) == [5, 2]
    assert decisions.waits[3].code == "resources"
    assert (decisions.waits[4].code, decisions.waits[4].blocked_by) == ("turn", [3])
