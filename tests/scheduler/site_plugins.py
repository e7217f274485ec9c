"""Plugins as a site would write them."""

from scheduler.engine import Reason


class NoGpusForOutsiders:
    name = "NoGpusForOutsiders"

    def prefilter(self, snapshot, job):
        if job.owner == "outsider" and job.request.gpus:
            return Reason(self.name, "licence", "GPUs are for members")
        return None


class SameWordsOtherBlockers:
    name = "SameWordsOtherBlockers"

    def prefilter(self, snapshot, job):
        return Reason(self.name, "twin", "waits for its twin", [job.id + 100])


class InventoryIsDown:
    name = "InventoryIsDown"

    def refresh(self, snapshot):
        raise ConnectionError("the inventory <b>does not</b> answer")


class Idle:
    name = "Idle"
