"""Whatever dies and whenever, nothing is made or admitted twice, and nothing stays suspended."""

import signal
from collections import Counter

import psutil
import pytest

from scheduler.executors.kubernetes import permissions
from scheduler.executors.kubernetes.client import Client, Refused, Unreachable
from scheduler.executors.kubernetes.follower import Follower
from scheduler.executors.kubernetes.formats.names import JOBS, PODS, WORKFLOWS
from scheduler.executors.kubernetes.links import Holder, LinkLost
from scheduler.models import Job, KubernetesLink, Pool
from scheduler.services import cycles, jobs, pools, submissions
from scheduler.services.job_spec import JobSpec
from tests.scheduler.builders import assert_histories_are_whole
from tests.support import kubernetes
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


class Killed(BaseException):
    pass


class Worker:
    """A pool's follower and its cycles, a step at a time. Each write to the cluster fails twice:

    first just before it is sent, and then just after.
    """

    def __init__(self, pool, fault, monkeypatch):
        self.pool, self.tries, self.done = pool, Counter(), []
        send = Client._json

        def faulty(client, method, path, body=None, query=None):
            if method == "GET" or "reviews" in path:
                return send(client, method, path, body, query)
            self.tries[
                step := (method, path, body.get("metadata", {}).get("name"), str(body.get("spec")))
            ] += 1
            if self.tries[step] == 1:
                raise fault
            answer = send(client, method, path, body, query)
            self.done.append((method, answer.get("metadata", {}).get("name"), body))
            if self.tries[step] == 2:
                raise fault
            return answer

        monkeypatch.setattr(Client, "_json", faulty)
        self.start()

    def start(self):
        KubernetesLink.objects.update(holder="")
        holder = Holder(self.pool.pk)
        assert holder.take()
        self.follower = Follower(holder)

    def until(self, check):
        def step():
            try:
                self.follower.follow_once()
            except Killed:
                self.follower.disconnect()
                self.start()
            cycles.run(self.pool.pk)
            return check()

        return until(step, check)


@pytest.mark.django_db
@pytest.mark.parametrize("fault", [Killed(), Unreachable("down")], ids=["worker", "server"])
def test_a_death_before_and_after_each_write(control_plane, admin, monkeypatch, fault, request):
    cluster, name = control_plane, f"dies-{type(fault).__name__.lower()}"
    connection = {"kubeconfig": cluster.kubeconfig, "node_selector": f"site={name}"}
    preemption = {"preemption": True, "preempt_min_runtime_s": 0}
    pool = pools.create(by=admin, name=name, executor="kubernetes", **connection, **preemption)
    cluster.add_node(name, cpus=3, labels={"site": name})
    cluster.create(kubernetes.job(gang := f"{name}-gang", name, pods=2, preemptible="true"))
    cluster.create(kubernetes.workflow(flow := f"{name}-flow", name))
    worker = Worker(pool, fault, monkeypatch)
    request.addfinalizer(lambda: worker.follower.disconnect())

    def bound(job):
        return [pod for pod in cluster.pods(job) if "nodeName" in pod["spec"]]

    worker.until(
        lambda: len(bound(gang)) == 2 and not cluster.get(flow, WORKFLOWS)["spec"]["suspend"]
    )
    spec = JobSpec(pool=pool, image="work", command="true", priority=1)
    [urgent] = submissions.submit([spec], by=admin)
    worker.until(lambda: cluster.get(gang)["spec"]["suspend"])
    cluster.let_pods_go(gang, 2)
    made = worker.until(lambda: Job.objects.get(pk=urgent.pk).kubernetes_object).name
    cluster.end_pod(*worker.until(lambda: bound(made)))
    for pod in worker.until(lambda: len(bound(gang)) == 2 and bound(gang)):
        cluster.end_pod(pod)
    jobs.cancel(Job.objects.get(name=flow), by=admin)
    worker.until(lambda: not Job.objects.filter(final=False))

    endings = {job.name: (job.state, job.try_number) for job in Job.objects.all()}
    assert endings == {gang: ("succeeded", 2), flow: ("cancelled", 1), "": ("succeeded", 1)}
    admissions = [
        name for _, name, body in worker.done if body.get("spec", {}).get("suspend") is False
    ]
    assert Counter(admissions) == {gang: 2, flow: 1, made: 1}
    assert [name for method, name, _ in worker.done if method == "POST"] == [made]
    assert len(cluster.list(PODS, labelSelector=f"job-name={made}")) == 1
    assert len(worker.tries) >= 10
    assert_histories_are_whole()


@pytest.mark.django_db
def test_a_worker_that_has_been_replaced_admits_nothing(control_plane, admin):
    control_plane.add_node("stalled", labels={"site": "stalled"})
    pool, follower = follow_by_hand(control_plane, admin, "stalled")
    assert not Holder(pool.pk).take()
    until(lambda: cycles.run(pool.pk).started or follower.follow_once())
    KubernetesLink.objects.update(holder="another")
    with pytest.raises(LinkLost):
        follower.follow_once()
    follower.disconnect()
    assert control_plane.get("stalled", WORKFLOWS)["spec"]["suspend"]


def test_what_happens_while_the_worker_is_dead_is_caught_up_with(site):
    site.add_nodes(1, cpus=2)
    cluster, ends, vanishes = site.cluster, site.add_job("ends"), site.add_workflow("vanishes")
    waiting = site.submit(cpus=2)
    vanishes.admitted(WORKFLOWS)
    cluster.bound_pods(ends.name)
    children = psutil.Process(site.service.process.pid).children()
    [worker] = [each for each in children if "kubernetes" in each.name()]
    worker.send_signal(signal.SIGKILL)
    cluster.finish(ends.name, 5)
    cluster.delete(vanishes.name, WORKFLOWS)
    waiting.admitted()
    ends.until(state="failed", exit_code=5)
    assert "its ending is unknown" in vanishes.until(state="lost", final=True)["detail"]


def test_while_the_server_is_down_the_pool_keeps_its_state_and_admits_nothing(site):
    site.add_nodes(1, cpus=2)
    cluster, running = site.cluster, site.add_job("running")
    cluster.bound_pods(running.name)
    cluster.server.kill()
    try:
        until(site.paused)
        (waiting := site.submit()).until(code="paused")
        page = site.service.sign_in("admin", site.service.password).get(f"/pools/{site.name}/")
        assert "its cluster cannot be read.</b> What is shown of it is" in page.text
        assert (running.get()["state"], len(site.nodes())) == ("running", 1)
    finally:
        cluster.restart_server()
    assert waiting.admitted()["metadata"]["generation"] == 2
    cluster.finish(running.name)
    running.until(state="succeeded", try_number=1)
    assert len(cluster.list(JOBS, labelSelector=f"shunter/pool={site.name}")) == 2


def follow_by_hand(cluster, admin, name, **settings):
    settings |= {"kubeconfig": cluster.kubeconfig, "node_selector": f"site={name}"}
    pool = pools.create(by=admin, name=name, executor="kubernetes", **settings)
    cluster.create(kubernetes.workflow(name, name))
    holder = Holder(pool.pk)
    holder.take()
    follower = Follower(holder)
    until(lambda: follower.follow_once() or Job.objects.exists())
    return pool, follower


@pytest.mark.django_db
def test_workflows_that_cannot_be_watched_are_not_taken_for_deleted(
    control_plane, admin, monkeypatch
):
    pool, follower = follow_by_hand(control_plane, admin, "unwatched")
    follower.disconnect()
    monkeypatch.setattr(permissions, "is_granted", lambda _, each: each.resource != WORKFLOWS)
    Pool.objects.update(paused="to see a pass")
    until(lambda: follower.follow_once() or not Pool.objects.get().paused)
    follower.disconnect()
    assert (pool.jobs.get().state, len(KubernetesLink.objects.get().missing)) == ("queued", 5)


@pytest.mark.django_db
def test_a_workflow_whose_admission_is_refused_gives_its_room_back(
    control_plane, admin, monkeypatch
):
    def refuse(*_, **__):
        raise Refused(403, "a webhook denied it")

    control_plane.add_node("denied", labels={"site": "denied"})
    pool, follower = follow_by_hand(control_plane, admin, "denied", start_timeout_s=1)
    monkeypatch.setattr(Client, "patch", refuse)
    until(lambda: cycles.run(pool.pk).started or follower.follow_once())
    until(lambda: follower.follow_once() or pool.jobs.get().not_before)
    follower.disconnect()
    job = pool.jobs.get()
    assert (job.state, job.attempts.count()) == ("queued", 0)
    assert "a webhook denied it" in job.events.last().text
