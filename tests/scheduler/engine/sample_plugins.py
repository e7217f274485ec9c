"""Site plugins of each kind, for random pools. Most act on the jobs that are named "marked"."""

from scheduler.engine import Aside, Chain, Filtered, Reason, Reservation


class Sample:
    @property
    def name(self):
        return type(self).__name__

    def no(self, job, kind=Reason):
        return kind(self.name, "no", "it is marked") if job.name == "marked" else None


class DropsInPrefilter(Sample):
    def prefilter(self, snapshot, job):
        return self.no(job)


class RaisesInPrefilter(Sample):
    def prefilter(self, snapshot, job):
        if job.id % 5 == 0:
            raise LookupError("no such project")


class Refuses(Sample):
    def reserve(self, snapshot, job):
        return self.no(job)


class SetsAside(Sample):
    def reserve(self, snapshot, job):
        return self.no(job, Aside)


class RaisesInReserve(Sample):
    def reserve(self, snapshot, job):
        if job.id % 7 == 0:
            raise ConnectionError("the licence server is down")


class Licences(Sample):
    """Two marked jobs may run at once. It words a reason only when one will be read."""

    refusal = Reason

    def refresh(self, snapshot):
        self.holders = [each.job.id for each in snapshot.running if each.job.name == "marked"]

    def reserve(self, snapshot, job):
        if job.name != "marked":
            return None
        if len(self.holders) >= 2:
            message = "no licence is free" if snapshot.explain else ""
            return self.refusal(self.name, "licence", message, list(self.holders))
        self.holders.append(job.id)
        return Reservation(lambda: self.holders.remove(job.id))


class LicencesThatFollow(Licences):
    refusal = Aside

    def follow(self, snapshot, started, ended):
        self.holders = [n for n in self.holders if n not in {each.job.id for each in ended}]


class DropsInFilter(Sample):
    def filter(self, snapshot, jobs):
        return Filtered([job for job in jobs if job.id % 4])


class SmallestFirst(Sample):
    def filter(self, snapshot, jobs):
        return Filtered(sorted(jobs, key=lambda job: job.request.cpus))


def nested():
    return Chain([RaisesInPrefilter(), SetsAside()], "Nested")


SAMPLES = [
    DropsInPrefilter,
    RaisesInPrefilter,
    Refuses,
    SetsAside,
    RaisesInReserve,
    Licences,
    LicencesThatFollow,
    DropsInFilter,
    SmallestFirst,
    nested,
]
