"""How often Slurm is asked, and what. Its commands are replaced by recordings."""

import subprocess
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler.executors.slurm import clusters, commands, discovery, orders, polling
from scheduler.models import Cluster, Pool
from tests.scheduler.slurm import recorded

pytestmark = pytest.mark.django_db


class Controller:
    """Answers as the recorded cluster, after `takes_s` on a clock of its own."""

    def __init__(self):
        self.calls, self.is_up, self.takes_s, self.clock = [], True, 0, 0
        self.shown = {
            "config": "ClusterName = lab\nMinJobAge = 300 sec\nSLURM_VERSION = 26.05.3\n",
            "partition": "PartitionName=main Nodes=node[1-2]\n",
            "topology": "SwitchName=rack Level=0 LinkSpeed=1 Nodes=node[1-2]\n",
        }

    def run(self, command, **options):
        self.calls.append(command)
        self.clock += self.takes_s
        text = self.shown.get(command[-1]) or recorded.text("22.05", command[0])
        return subprocess.CompletedProcess(command, int(not self.is_up), text.encode(), b"")


@pytest.fixture
def controller(cluster, monkeypatch, settings):
    settings.SHUNTER_SLURM_POLL_S, controller = 5, Controller()
    monkeypatch.delenv("SLURM_CONF", raising=False)
    monkeypatch.setattr(commands.subprocess, "run", controller.run)
    monkeypatch.setattr(commands.secrets, "token_hex", lambda size: recorded.TOKEN)
    monkeypatch.setattr(polling, "monotonic", lambda: controller.clock)
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    return controller


def delay_after_a_poll():
    Cluster.objects.update(due_at=timezone.now())
    polling.poll_due_clusters()
    return (Cluster.objects.get().due_at - timezone.now()) / timedelta(seconds=1)


def test_each_failure_doubles_the_delay_and_an_answer_resets_it(controller, cluster):
    controller.is_up = False
    assert [delay_after_a_poll() for _ in range(6)] == [10, 20, 40, 80, 120, 120]
    polling.poll(cluster.pk)
    assert len(controller.calls) == 6
    controller.is_up = True
    assert delay_after_a_poll() == 5


def test_failing_orders_back_off_though_the_queue_can_be_read(controller, monkeypatch):
    def fail(lock):
        raise commands.SlurmError("sbatch failed")

    monkeypatch.setattr(orders, "send", fail)
    assert [delay_after_a_poll() for _ in range(3)] == [10, 20, 40]


@pytest.mark.parametrize(
    ("takes_s", "has_orders", "delay_s"),
    [(0, False, 5), (0, True, 0), (1, False, 20), (1, True, 20), (25, False, 120)],
)
def test_a_slow_controller_is_asked_less_often(
    controller, monkeypatch, owner, browse, takes_s, has_orders, delay_s
):
    controller.takes_s = takes_s
    monkeypatch.setattr(orders, "send", lambda lock: has_orders)
    assert delay_after_a_poll() == delay_s
    assert ("answers slowly" in browse(owner).get("/status/").text) == bool(takes_s)


def test_no_delay_lets_an_ending_go_unseen(controller):
    controller.shown["config"] = "ClusterName = lab\nMinJobAge = 60 sec\n"
    controller.takes_s = 5
    assert delay_after_a_poll() == 30


def test_only_the_local_cluster_of_a_federation_is_read(controller, admin):
    discovery.discover(clusters.discover(by=admin))
    delay_after_a_poll()
    assert {command[0] for command in controller.calls if "--local" in command} == {
        *("scontrol", "sinfo", "squeue")
    }
    assert all("--local" in command for command in controller.calls)


def test_a_node_under_no_switch_is_part_of_the_route_check(controller, admin):
    Pool.objects.all().delete()
    controller.shown["config"] += "TopologyParam = RoutePart\n"
    found = discovery.discover(clusters.discover(by=admin))["result"]
    revision = Pool.objects.get().topology.latest()
    assert [each["code"] for each in revision.findings if "gpu1" in each["message"]] == [
        "node-under-no-switch"
    ]
    assert "RoutePart" in found["notes"][0]
