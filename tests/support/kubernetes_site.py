"""A Kubernetes pool of a running service, with nodes that are its alone."""

from scheduler.executors.kubernetes.formats.names import JOBS
from tests.support import kubernetes
from tests.support.waiting import until


class Site:
    def __init__(self, service, cluster, name, **settings):
        self.service, self.cluster, self.name = service, cluster, name
        connection = {"kubeconfig": cluster.kubeconfig, "node_selector": f"site={name}"}
        service.post("pools/", {"name": name, "executor": "kubernetes"} | connection | settings)

    def add_nodes(self, count, labels=(), first=1, **size):
        names = [f"{self.name}-{n}" for n in range(first, first + count)]
        for name in names:
            self.cluster.add_node(name, labels={"site": self.name, **dict(labels)}, **size)
        until(lambda: self.nodes().keys() >= set(names) and not self.paused(), "the nodes")
        return names

    def paused(self):
        return self.service.get(f"pools/{self.name}/")["paused"]

    def nodes(self):
        found = self.service.get(f"nodes/?pool={self.name}&page_size=1000")["results"]
        return {node["name"]: node for node in found}

    def add_job(self, name, **options):
        return self.adopted(kubernetes.job(f"{self.name}-{name}", self.name, **options))

    def add_workflow(self, name, **options):
        return self.adopted(kubernetes.workflow(f"{self.name}-{name}", self.name, **options))

    def adopted(self, manifest):
        """Creates the object, and returns it once it is a job."""
        uid = (created := self.cluster.create(manifest))["metadata"]["uid"]

        def job():
            listed = self.service.get(f"jobs/?pool={self.name}")["results"]
            return next(
                (each for each in listed if (each["kubernetes"] or {}).get("uid") == uid), None
            )

        return Tracked(self, until(job, "its adoption")["id"], created["metadata"]["name"])

    def submit(self, command="true", **fields):
        return Tracked(self, self.service.submit(command, self.name, image="work", **fields), "")


class Tracked:
    """A job and its object."""

    def __init__(self, site, job_id, name):
        self.service, self.cluster, self.id, self.name = site.service, site.cluster, job_id, name

    def get(self):
        return self.service.get(f"jobs/{self.id}/")

    def until(self, **wanted):
        """Waits until the job has these fields. `code` and `blocked_by` are its reason's."""
        seen = {}

        def matching():
            job = self.get()
            facts = (job["reason"] or {}) | (job["kubernetes"] or {}) | job
            seen.update({name: facts.get(name) for name in wanted})
            return job if seen == wanted else None

        return until(matching, (f"job {self.id}", wanted, seen))

    def admitted(self, resource=JOBS):
        """Waits until its object is unsuspended, and returns that."""

        def unsuspended():
            job = self.get()
            if job["state"] != "running" or not job["kubernetes"]:
                return None
            self.name = job["kubernetes"]["name"]
            found = self.cluster.get(self.name, resource)
            is_last_try = not (found and job["image"] and found["status"].get("failed"))
            return found and is_last_try and not found["spec"]["suspend"] and found

        return until(unsuspended, f"job {self.id} to be admitted")

    def explained(self, words, resource=JOBS):
        def annotation():
            given = self.cluster.get(self.name, resource)["metadata"].get("annotations", {})
            return words in given.get("shunter/reason", "") and given["shunter/reason"]

        return until(annotation, f"{self.name} to say {words!r}")

    def history(self):
        return [each["text"] for each in self.service.get(f"events/?job={self.id}")["results"]]
