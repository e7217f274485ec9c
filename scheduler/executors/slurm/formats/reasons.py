"""Why each of Slurm's jobs waits. Slurm gives a code; who is in the way is worked out here."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice

from core.words import counted, listed
from scheduler.engine import Reason, Request
from scheduler.executors.slurm.formats import codes
from scheduler.executors.slurm.formats.codes import Meaning
from scheduler.executors.slurm.formats.hosts import Host
from scheduler.executors.slurm.formats.queue import QUEUED, RUNNING, Entry

NAME = "Slurm"
MAX_DISTINCT_PLACES = 100
"""Jobs further back share one reason, so that a start does not rewrite the whole queue."""
MAX_HOSTS = 500
VERBS = {"after": "start", "afterok": "succeed", "aftercorr": "succeed", "afternotok": "fail"}

_CONDITION = re.compile(r"([a-z]+):([0-9]+)(?:_([0-9]+|\*))?(?:\+[0-9]+)?\((unfulfilled|failed)\)")

Expand = Callable[[str], Sequence[str]]


def explain(jobs: Mapping[int, Entry], hosts: Sequence[Host], expand: Expand) -> dict[int, Reason]:
    """Give each waiting job a reason. `jobs` are by Shunter's ids; `expand` reads a hostlist."""
    cluster, meaning_of = _Cluster(jobs, hosts, expand), cache(codes.meaning)
    lines: defaultdict[str, list[int]] = defaultdict(list)
    shared: dict[object, Reason] = {}
    reasons = {}
    waiting = [(entry.sort_key, n, entry) for n, entry in jobs.items() if entry.state == QUEUED]
    for _, job_id, entry in sorted(waiting):
        meaning = meaning_of(entry.reason)
        line = min((lines[name] for name in entry.partitions), key=len)
        if (topic := _topic(entry, meaning, len(line))) not in shared:
            blockers, message, inferred = cluster.blockers(entry, meaning, line)
            figures = {"slurm_reason": entry.reason, "inferred": inferred and bool(blockers)}
            shared[topic] = Reason(
                NAME, meaning.code, message, blockers, figures, repr(topic), meaning.in_line
            )
        reasons[job_id] = shared[topic]
        for name in entry.partitions if meaning.in_line else ():
            lines[name].append(job_id)
    return reasons


def _topic(entry: Entry, meaning: Meaning, ahead: int) -> tuple[object, ...]:
    """Return a key that is the same for the jobs that can share a reason."""
    match meaning:
        case codes.PRIORITY:
            return entry.partitions, min(ahead, MAX_DISTINCT_PLACES)
        case codes.RESOURCES | codes.NODES_UNAVAILABLE:
            nodes = entry.planned_hosts, entry.required_hosts, entry.features
            return entry.reason, entry.partitions, entry.request, nodes
        case codes.DEPENDENCY | codes.NEVER:
            is_singleton = "singleton" in entry.dependency
            return entry.reason, entry.dependency, is_singleton and (entry.account, entry.name)
        case codes.ARRAY:
            return entry.reason, entry.array
    return (entry.reason,)


class _Cluster:
    def __init__(self, jobs: Mapping[int, Entry], hosts: Sequence[Host], expand: Expand) -> None:
        self.jobs, self.hosts, self.expand = jobs, hosts, expand

    def blockers(
        self, entry: Entry, meaning: Meaning, line: Sequence[int]
    ) -> tuple[list[int], str, bool]:
        """Return the blockers, the message, and whether the blockers are inferred."""
        match meaning:
            case codes.PRIORITY if line:
                ahead = list(line[:MAX_DISTINCT_PLACES])
                least = "at least " * (len(ahead) == MAX_DISTINCT_PLACES)
                return ahead, f"Slurm puts {least}{counted(len(ahead), 'job')} before it", True
            case codes.PRIORITY:
                # Partitions may share nodes, and then one's line holds up the other's.
                holders = self._holders(self._candidates(entry), entry.request)
                return holders, "jobs of higher priority in another partition go first", True
            case codes.RESOURCES | codes.NODES_UNAVAILABLE:
                return *self._shortage(entry, meaning), True
            case codes.DEPENDENCY:
                return self._awaited(entry)
            case codes.NEVER:
                return [], meaning.message + self._culprit(entry), False
            case codes.ARRAY:
                tasks = self._by_label.get(str(entry.array), [])
                return [n for n in tasks if self.jobs[n].state == RUNNING], meaning.message, False
        return [], meaning.message, False

    def _shortage(self, entry: Entry, meaning: Meaning) -> tuple[list[int], str]:
        """Tell by the nodes' states what it lacks: Slurm's word for busy nodes may be “DOWN”."""
        hosts = self._candidates(entry)
        away = [host for host in hosts if not host.is_available]
        if away and len(hosts) - len(away) < entry.request.nodes:
            states = [f"{h.name} is {'down' if h.is_down else 'drained'}" for h in away]
            return [], f"too few nodes that could run it are available: {listed(states)}"
        if holders := self._holders(hosts, entry.request):
            return holders, f"it waits for resources that {_named(holders)} may free"
        if hosts and not away and meaning is codes.NODES_UNAVAILABLE:
            return [], "the nodes that it needs are in use, or kept for other jobs"
        return [], meaning.message

    def _candidates(self, entry: Entry) -> list[Host]:
        """Return the nodes that Slurm plans for it or that it names, or else all that suit it."""
        hosts = {host.name: host for name in entry.partitions for host in self._partitions[name]}
        for chosen in map(self.expand, (entry.planned_hosts, entry.required_hosts)):
            if len(found := [hosts[n] for n in chosen if n in hosts]) >= entry.request.nodes:
                return found
        large = (host for host in hosts.values() if host.size.holds(entry.request))
        return [host for host in large if all(name in host.features for name in entry.features)]

    def _holders(self, hosts: Sequence[Host], request: Request) -> list[int]:
        """Return the jobs that hold, on some node, a resource of which that node is short."""
        available = [host for host in hosts if host.is_available]
        short = [(host, lacking) for host in available if (lacking := host.free.lacks(request))]
        if short:
            return self._holding(short)
        # It wants what sinfo does not show, such as one type of GPU, or whole nodes.
        of_gpus = self._holding([(host, ["gpus"]) for host in available if request.gpus])
        return of_gpus or self._holding([(host, ["cpus"]) for host in available])

    def _holding(self, resources: Sequence[tuple[Host, Sequence[str]]]) -> list[int]:
        return sorted(
            {
                job_id
                for host, names in resources[:MAX_HOSTS]
                for job_id in self._running.get(host.name, ())
                if any(map(self.jobs[job_id].holds, names))
            }
        )

    def _awaited(self, entry: Entry) -> tuple[list[int], str, bool]:
        if "singleton(unfulfilled)" in entry.dependency:
            twins = self._by_account_and_name[entry.account, entry.name]
            before = [n for n in twins if self.jobs[n].state == RUNNING] or twins[:1]
            before = [n for n in before if self.jobs[n] is not entry]
            return before, "only one of its owner's jobs of this name may run at once", True
        awaited: defaultdict[str, list[int]] = defaultdict(list)
        for kind, ids in self._conditions(entry, "unfulfilled"):
            awaited[VERBS.get(kind, "end")] += (n for n in ids if self.jobs[n].is_active)
        parts = [f"{_named(ids)} to {verb}" for verb, ids in awaited.items() if ids]
        joint = ", or for " if "?" in entry.dependency else ", and for "
        wanted = joint.join(parts) or f"Slurm's condition {entry.dependency}"
        blockers = sorted({n for ids in awaited.values() for n in ids})
        return blockers, f"it waits for {wanted}", False

    def _culprit(self, entry: Entry) -> str:
        failed = ((kind, ids) for kind, ids in self._conditions(entry, "failed") if ids)
        for kind, ids in islice(failed, 1):
            return f": {_named(ids)} had to {VERBS.get(kind, 'end')}, and did not"
        return f": {entry.dependency}" if entry.dependency else ""

    def _conditions(self, entry: Entry, status: str) -> Iterable[tuple[str, Sequence[int]]]:
        for kind, number, task, stands in _CONDITION.findall(entry.dependency):
            if stands == status:
                yield (
                    kind,
                    self._by_label.get(f"{number}_{task}" if task.isdecimal() else number, []),
                )

    @cached_property
    def _by_label(self) -> dict[str, list[int]]:
        """Job ids by Slurm's label or number. An array's own number stands for all of its tasks."""
        found = defaultdict(list)
        for job_id, entry in self.jobs.items():
            for label in {entry.label, str(entry.number), str(entry.array or entry.number)}:
                found[label].append(job_id)
        return found

    @cached_property
    def _by_account_and_name(self) -> dict[tuple[str, str], list[int]]:
        found = defaultdict(list)
        for job_id, entry in sorted(self.jobs.items()):
            if entry.is_active:
                found[entry.account, entry.name].append(job_id)
        return found

    @cached_property
    def _partitions(self) -> dict[str, list[Host]]:
        found = defaultdict(list)
        for host in self.hosts:
            found[host.partition].append(host)
        return found

    @cached_property
    def _running(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for job_id, entry in self.jobs.items():
            for name in self.expand(entry.hosts) if entry.state == RUNNING else ():
                found[name].append(job_id)
        return found


def _named(job_ids: Sequence[int]) -> str:
    return listed([f"job {job_id}" for job_id in job_ids])
