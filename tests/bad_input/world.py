"""A database with a row of every model, in which every name that can be is an awkward one."""

import re
import time
from contextlib import contextmanager
from datetime import timedelta

from django.contrib.auth.models import Group, User
from django.core.files.base import ContentFile
from django.db import transaction
from django.utils import timezone

from accounts.models import Identity
from core.models import SentForm
from core.services import pulses, tokens
from datasets import tasks as dataset_tasks
from datasets.services import corpora, evaluations
from notifications.models import Delivery, EventType
from notifications.services import outbox, preferences, webhooks
from profiling.models import ProfileRun
from profiling.series import lines
from profiling.services import imports, intake, writers
from profiling.services import runs as profile_runs
from scheduler import tasks
from scheduler.engine.likely import Waits
from scheduler.executors.kubernetes import intake as kubernetes_intake
from scheduler.executors.kubernetes.formats.names import WORKFLOWS
from scheduler.executors.kubernetes.formats.objects import Workload
from scheduler.executors.slurm import clusters, seen_tries
from scheduler.forecasting import job_forecasts, likely_starts, pool_forecasts, replays, scores
from scheduler.models import Cluster, KubernetesLink, UnixAccount, Wakeup
from scheduler.queries.usage import tries
from scheduler.services import (
    accounting,
    changes,
    cycles,
    membership,
    pools,
    quotas,
    shares,
    submissions,
    uploads,
)
from scheduler.services.job_spec import JobSpec
from tests.profiling.builders import line, own_lines, take
from tests.scheduler.builders import FakeNode, fresh, lease_pool, listened, queue, submit
from tests.scheduler.slurm import recorded
from tests.scheduler.test_uploads import archive
from tests.support import kubernetes
from topology import services as topologies
from topology import tasks as topology_tasks

MARKUP = '<s>x"y'
ONE_LINE = f"=1+1{MARKUP}'%{{meta}}&lt;\\,"
"""As awkward as a name that we validate may be."""
ANYTHING = f"{ONE_LINE}\x1b[2J\r\n</script>"
TAG = re.sub("([ ,=])", r"\\\1", ONE_LINE)
SWITCH = "<s>x"

OWNERS_SECRETS = ("hush-command", "hush-variable", "hush-folder", "hush-output", "hush-detail")
OWNERS_SECRETS += ("hush-attribute", "hush-upload")
PRIVATE_NAMES = ("hermit", "redacted-name", "redacted-account")
ADMINS_SECRETS = ("hush-webhook",)
TRACE = "; MaxProcs: 4\n" + "".join(f"{n} 0 0 9 4 -1 -1 4 9{' -1' * 9}\n" for n in (1, 2))


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


class World:
    """`ids` has the rows that URLs name. The hermit has jobs only in private pools."""

    def __init__(self, corpus_root):
        self.superuser = User.objects.create_superuser("root")
        self.admin = User.objects.create_user("admin", is_staff=True)
        self.owner, self.outsider, self.hermit = (
            User.objects.create_user(name) for name in ("owner", "outsider", "hermit")
        )
        self.ids = {}
        tokens.issue(user=self.owner, name=ANYTHING)
        self._note(token=self.owner.tokens.get())
        SentForm.objects.create(key="k", result=ANYTHING)
        listened(1)
        pulses.beat(pulses.SCHEDULER)
        self._newcomer()
        hook = {"url": f"http://127.0.0.1:9/hush-webhook{MARKUP}", "events": EventType.values}
        self._note(webhook=webhooks.create(by=self.admin, **hook))
        self._topology()
        self._dataset(corpus_root)
        self._workers()
        self._private_pool()
        self._slurm()
        self._kubernetes()
        self._runs()
        self._usage()
        self._notifications()
        changes.record_jobs(self.farm.pk, [])
        Wakeup.objects.get_or_create(pool=self.farm)

    def _note(self, **rows):
        self.ids |= {name: row.pk for name, row in rows.items()}

    def _newcomer(self):
        user = User.objects.create_user("newcomer", first_name=ANYTHING, email=ONE_LINE)
        user.groups.add(group := Group.objects.create(name=ONE_LINE))
        Identity.objects.create(user=user, issuer=ONE_LINE, subject=ONE_LINE)
        self._note(newcomer=user, group=group)

    def _notifications(self):
        assert outbox.announce()
        preferences.put(self.owner, mail_types=["END"])
        mail = {"summary": ANYTHING, "error": ANYTHING, "state": "failed"}
        self._note(delivery=Delivery.objects.create(key="k", user=self.owner, **mail))

    def _topology(self):
        text = f"SwitchName={SWITCH} Nodes=n[1-2],{SWITCH}[1-2]\nSwitchName=b Nodes=m[1-2]\n"
        self.revision = topologies.import_file(by=self.owner, name="hall", text=text)
        topology_tasks.check((check := self.revision.checks.get()).pk)
        topology_tasks.study(check.what_if.pk)
        topologies.import_file(by=self.owner, name="spare", text="SwitchName=a Nodes=n1")
        self._note(
            route_check=check, new_check=topologies.start_check(self.revision, by=self.owner)
        )

    def _dataset(self, root):
        self.corpus = root / ONE_LINE
        self.corpus.write_text(ANYTHING * 200)
        dataset = corpora.register(by=self.owner, name="text", path=str(self.corpus))
        dataset_tasks.check(
            (check := evaluations.start_check(dataset, by=self.owner, seq_len=64)).pk
        )
        sweep = evaluations.start_benchmark(dataset, by=self.owner, seq_lens=[8], batch_sizes=[2])
        self._note(check=check, benchmark=sweep)

    def _workers(self):
        (group := Group.objects.create(name=ANYTHING)).user_set.add(self.owner)
        self.farm = farm = pools.create(
            by=self.admin,
            name="farm",
            description=ANYTHING,
            groups=[group],
            trusted=True,
            fair_share=True,
            topology=self.revision.topology,
        )
        nodes = [FakeNode(farm, name, address=ANYTHING) for name in ("n1", "n2")]
        secrets = {"command": f"hush-command {ANYTHING}", "workdir": f"/hush-folder{ANYTHING}"}
        secrets |= {"env": {MARKUP: f"hush-variable{ANYTHING}"}, "name": ONE_LINE}
        upload = uploads.store(archive(), by=self.owner, name="hush-upload").name
        ended = submit(farm, self.owner, **secrets | {"workdir": "", "upload": upload})
        nodes[0].sync(nodes[0].ended(ended, "failed", None, detail=f"hush-detail{ANYTHING}"))
        running = submit(farm, self.owner, nodes=2, cpus=2, time_limit_s=60, **secrets)
        nodes[0].sync(nodes[0].runs(running, f"hush-output{ANYTHING}".encode()))
        large = {"env": secrets["env"] | {"LONG": "x" * 9000}}  # So that it is stored apart.
        spec = JobSpec(pool=farm, array="0-1", cpus=2, **secrets | large)
        [queued] = submissions.submit([spec], by=self.owner, idempotency_key=ANYTHING)
        cycles.run(farm.pk)
        pool_forecasts.refresh_due()
        likely_starts.refresh_due()
        waits = {queued.pk: Waits(5, 60, 90)}
        scores.keep_first(farm, timezone.now(), waits, waits)
        job_forecasts.of(fresh(queued))
        tasks.look_ahead((preview := job_forecasts.preview(spec, by=self.owner)).pk)

        self.hardware = nodes[0].hardware
        self.node_secret = membership.join(pool=farm, name="idle", hardware=self.hardware)
        FakeNode(farm, "faulty").sync(fault=ANYTHING)
        pools.issue_join_token(farm, by=self.admin)
        lab = lease_pool(self.admin, "lab", cpus=4)
        self._note(job=queued, array=queued.array, running=running, ended=ended, preview=preview)
        lab.nodes.update(attributes={"items": f"hush-attribute{ONE_LINE}"})
        origin = {"link": f"https://ci/{MARKUP}", "metadata": {"items": ONE_LINE}}
        self._note(lease=submit(lab, self.owner, name=ONE_LINE, **origin), node=lab.nodes.get())
        farm.nodes.filter(name="faulty").update(drained=True, drain_reason=ANYTHING)
        self._note(drained_node=farm.nodes.get(name="faulty"))
        self._note(quota=quotas.put(by=self.admin, pool=farm, group=group, max_jobs=9))
        soon = timezone.now() + timedelta(days=30)
        window = farm.maintenance_windows.create(
            starts_at=soon, ends_at=soon + timedelta(hours=1), reason=ONE_LINE, nodes="n1"
        )
        self._note(window=window)
        self._note(share=shares.put(by=self.admin, pool=farm, user=self.owner, weight=2))

    def _private_pool(self):
        vault = pools.create(
            by=self.admin, name="vault", private=True, trusted=True, fair_share=True
        )
        node = FakeNode(vault, "v1")
        origin = {"link": "https://ci/redacted-name", "metadata": {"of": "redacted-name"}}
        running = submit(
            vault, self.hermit, name="redacted-name", cpus=2, time_limit_s=60, **origin
        )
        self._note(private_node=node.row)
        node.start(running)
        queue(vault, self.hermit, name="redacted-name", cpus=2)
        self._note(redacted=running, behind_redacted=submit(vault, self.outsider))
        self._note(redacted_profile=ProfileRun.objects.of_jobs([running.pk]).get())
        pool_forecasts.refresh_due()

    def _slurm(self):
        UnixAccount.objects.create(user=self.owner, name="alice")
        cluster = recorded.recorded_cluster(self.admin)
        Cluster.objects.update(profile_database="c", version=ANYTHING[:32])
        awkward = {"name": ANYTHING, "account": ANYTHING, "workdir": f"/{ANYTHING}"}
        entries = recorded.entries()
        listed = {
            "5": entries["5"]._replace(**awkward),
            "12": entries["12"]._replace(**awkward),
            "13": entries["13"]._replace(**awkward, partitions=("main",), reason=ANYTHING),
            "6": entries["6"]._replace(name="redacted-name", account="redacted-account"),
        }
        hosts = [
            host._replace(note=ANYTHING, features=(ANYTHING,), is_drained=True)
            for host in recorded.nodes()[:1]
        ]
        hosts += [hosts[0]._replace(name=ONE_LINE, partition="main"), *recorded.nodes()[1:]]
        tags = {"step": TAG, "host": TAG, "task": TAG, "user": TAG, "sluid": TAG}
        run = take(own_lines(9, job=5, **tags) + line(at=900, job=5, **tags))
        redacted = take(own_lines(9, job=6, user="redacted-account"))
        pools.change(cluster.pools.get(name="gpu"), by=self.admin, private=True)
        recorded.poll(cluster, listed, sinfo=hosts)
        take(line(at=10, job=5, **tags))
        profile_runs.set_cluster_privacy("closed", private=True)
        self._note(mirrored=recorded.job("13"), in_slurm=recorded.job("5"))
        self._note(
            redacted_mirrored=recorded.job("6"), profile=run, redacted_slurm_profile=redacted
        )

    def _kubernetes(self):
        def adopted(pool_name, name, owner, **settings):
            owners = {"default": owner.username}
            settings |= {"executor": "kubernetes", "namespace_owners": owners}
            pool = pools.create(by=self.superuser, name=pool_name, **settings)
            manifest = kubernetes.workflow(name, pool_name, cpus=ANYTHING)
            manifest["metadata"] |= {"namespace": "default", "uid": "1"}
            manifest["metadata"]["creationTimestamp"] = timezone.now().isoformat()
            kubernetes_intake.adopt(pool, [Workload.of(WORKFLOWS, manifest)])
            return pool.jobs.get()

        job = adopted("kube", "flow", self.owner, kubeconfig=f"/{ONE_LINE}", node_selector=ONE_LINE)
        KubernetesLink.objects.update(error=ONE_LINE, version=ONE_LINE, missing=[ONE_LINE])
        node = job.pool.nodes.create(name="k1", taints=[[ONE_LINE] * 3], lent=[1, 0, 0])
        redacted = adopted("kube-vault", "redacted-name", self.hermit, private=True)
        self._note(adopted=job, redacted_adopted=redacted, kube_node=node)

    def _runs(self):
        trace = ContentFile(TRACE.encode(), ANYTHING)
        tasks.replay((replay := replays.start(by=self.owner, file=trace)).pk)
        late = enumerate([line("RSS=1i,Skipped=3i,Interval=4", job=7)])
        parsed = lines.parse(late, cluster="closed", precision="s", now=int(time.time()))
        intake.store(parsed, writers.ClusterWriter())
        token, _ = writers.issue(["c"], by=self.admin)
        writers.note_refusal(writers.ClusterWriter(token), ANYTHING)
        self._note(replay=replay, write_token=token, discovery=clusters.discover(by=self.admin))
        self._note(upload=imports.start(ContentFile(b"x", ANYTHING), "c", by=self.admin))

    def _usage(self):
        seen_tries.keep({self.ids["in_slurm"]: timezone.now()})
        ended = [self.ids["ended"]]
        accounting.store(ended, tries.of_jobs(ended, timezone.now()))
        tasks.sample_pools()
