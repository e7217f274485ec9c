"""What is shown of jobs that went straight to a real Slurm, and of the cluster itself."""

from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler.executors.slurm import clusters, discovery
from scheduler.models import Cluster, Node, Pool
from shunter.cli.jobs import wording
from tests.scheduler.slurm.live import cycle_and_poll, when
from tests.scheduler.slurm.recorded import job, labels
from tests.support.api import Api
from tests.support.slurm import Slurm
from tests.support.waiting import until
from topology import tasks
from topology.models import RouteCheck

pytestmark = [pytest.mark.django_db, pytest.mark.xdist_group("slurm")]
FOREST = """SwitchName=rack1 Nodes=node[1-2],cloud[1-2]
SwitchName=rack2 Nodes=gpu1
"""
MORE_LINES = (
    *("RoutePlugin=route/topology", "TreeWidth=7"),
    *("SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=3600"),
    "NodeName=cloud[1-2] State=CLOUD CPUs=4 RealMemory=4000",
    "PartitionName=burst Nodes=cloud[1-2]",
    "PartitionName=pair Nodes=node1",
)
SLEEP = "sleep 600"


@pytest.fixture(scope="module")
def daemons():
    with Slurm(*MORE_LINES, topology=FOREST) as slurm:
        yield slurm


@pytest.fixture
def slurm(daemons, admin):
    discover(daemons, admin)
    yield daemons
    daemons.clear()


def discover(slurm, admin):
    return discovery.discover(clusters.discover(by=admin, conf=str(slurm.conf)))["result"]


def blockers(number):
    return labels(when(number, code="resources").reason.blocked_by)


def test_only_the_holders_of_what_is_short_are_named_and_all_gpus_count(slurm):
    slurm.sbatch(SLEEP, "-pgpu")
    holder = slurm.sbatch(SLEEP, "-pgpu", "--ntasks=2", "--gpus-per-task=1")
    waiting = slurm.sbatch(SLEEP, "-pgpu", "--sockets-per-node=2", "--gpus-per-socket=1")
    assert when(holder, "running").gpus == 2
    assert (blockers(waiting), job(waiting).gpus) == ([str(holder)], 2)


def test_a_suspended_job_says_so_and_holds_no_cpus(slurm, admin, browse):
    paused = slurm.sbatch(SLEEP, "-ppair", "-c8")
    when(paused, "running")
    slurm.run("scontrol", "suspend", str(paused))
    holder, waiting = (slurm.sbatch(SLEEP, "-ppair", "-c8") for _ in range(2))
    when(holder, "running")
    assert blockers(waiting) == [str(holder)]
    shown = Api(admin).get(f"jobs/{job(paused).pk}/").json()
    assert "suspended" in wording.state(shown)
    assert wording.status_phrase(shown) == "is suspended on node1"
    page = browse(admin).get(job(paused).get_absolute_url()).text
    assert (">Suspended<" in page, "Slurm has suspended it on node1" in page) == (True, True)
    page = browse(admin).get("/pools/pair/").text
    assert "Slurm has suspended 1 job. 1 job is running, and 1 is waiting." in page
    assert (page.count("running for"), page.count("Running for")) == (1, 1)
    slurm.run("scontrol", "resume", str(paused))
    cycle_and_poll()
    assert job(paused).get_state_display() == "Running"


def test_each_task_has_its_own_reason_and_a_cancelled_one_is_not_lost(slurm):
    when(slurm.sbatch(SLEEP, "-N2", "--exclusive"), "running")
    array = slurm.sbatch("true", "--array=1-5%3")
    when(f"{array}_1", code="resources")
    slurm.run("scontrol", "uhold", f"{array}_2")
    slurm.run("scancel", f"{array}_4")
    when(f"{array}_2", code="held")
    tasks = [job(f"{array}_{index}") for index in range(1, 6)]
    assert [
        task.reason.figures["slurm_reason"] if task.reason else task.state for task in tasks
    ] == [*("Resources", "JobHeldUser", "Resources", "cancelled", "Resources")]
    assert (tasks[0].array.size, tasks[0].array.cap) == (5, 3)
    slurm.run("scancel", f"{array}_[1-3,5]")
    cycle_and_poll()
    assert set(tasks[0].array.jobs.values_list("state", "final")) == {("cancelled", True)}


def test_nodes_that_are_full_through_another_partition_are_not_called_down(slurm, admin, browse):
    holder = slurm.sbatch(SLEEP, "-N2", "--exclusive")
    when(holder, "running")
    first, second = (slurm.sbatch("true", f"-p{name}") for name in ("main", "short"))
    until(lambda: "DOWN" in slurm.run("squeue", "-h", "-o%r"), "Slurm to call the nodes down")
    found = [when(number, code="resources") for number in (first, second)]
    assert any("DOWN" in each.reason.figures["slurm_reason"] for each in found)
    for each in found:
        assert each.reason.message == f"it waits for resources that job {job(holder).pk} may free"
        assert "are down" not in browse(admin).get(each.get_absolute_url()).text.lower()


def test_a_node_in_three_partitions_is_down_once(slurm, admin, browse):
    slurm.run("scontrol", "update", "NodeName=node1", "State=DOWN", "Reason=test")
    try:
        cycle_and_poll()
    finally:
        slurm.run("scontrol", "update", "NodeName=node1", "State=RESUME")
        until(lambda: slurm.run("sinfo", "-hppair", "-o%T").strip() == "idle", "node1")
    assert Node.objects.filter(name="node1", state="down").count() == 3
    assert "Down: 1 node." in browse(admin).get("/status/").text


def test_a_controller_that_is_down_is_asked_less_often(slurm, settings):
    settings.SHUNTER_SLURM_POLL_S, settings.SHUNTER_SLURM_TIMEOUT_S = 5, 1
    slurm.stop_controller()
    try:
        cycle_and_poll(), cycle_and_poll()
    finally:
        slurm.start_controller()
    assert Cluster.objects.get().due_at > timezone.now() + timedelta(seconds=10)


def test_a_job_that_names_its_node_is_blocked_only_by_those_there(slurm):
    holders = [slurm.sbatch(SLEEP, "-c8", f"-w{name}") for name in ("node1", "node2")]
    when(holders[1], "running")
    assert blockers(slurm.sbatch("true", "-wnode2")) == [str(holders[1])]


def test_a_job_that_slurm_refused_does_not_blame_its_folder(slurm, admin, browse):
    slurm.run("sbatch", "-c12", "-Jlarge", "--wrap", "true", check=False)
    refused = when(slurm.run("squeue", "-htall", "-nlarge", "-o%A").strip(), "failed")
    page = browse(admin).get(refused.get_absolute_url()).text
    assert "It was refused by Slurm: no set of nodes meets its constraints." in page


def test_a_partition_with_no_visible_node_has_a_pool_with_its_jobs(slurm, admin, browse):
    waiting = when(slurm.sbatch("true", "-pburst", "--hold"), code="held")
    assert (waiting.pool.name, waiting.pool.nodes.count()) == ("burst", 0)
    page = browse(admin).get("/pools/burst/").text
    assert ("1 is waiting" in page, "no job can start" in page) == (True, False)


def test_the_admin_site_refuses_a_second_pool_for_a_partition(slurm, admin, browse):
    form = browse(admin).get(path := "/admin/scheduler/pool/add/").context["adminform"].form
    data = {field.name: field.value() for field in form if field.value() is not None}
    data |= {"name": "again", "executor": "slurm", "partition": "pair"}
    assert "That partition already has a pool." in browse(admin).post(path, data).text


def test_the_topology_is_checked_with_the_clusters_own_settings(slurm, admin):
    tasks.check(RouteCheck.objects.get().pk)
    check = RouteCheck.objects.get()
    version = Cluster.objects.get().version
    assert (check.slurm_version, check.tree_width, check.route_tree) == (version, 7, True)
    assert (check.state, check.passed) == ("done", False)


def test_discovery_checks_again_only_when_the_settings_differ(slurm, admin):
    topology = Pool.objects.get(name="main").topology
    discover(slurm, admin)
    assert topology.revisions.count() == 1
    RouteCheck.objects.update(slurm_version="26.05.2")
    discover(slurm, admin)
    assert topology.latest().checks.get().slurm_version == Cluster.objects.get().version
