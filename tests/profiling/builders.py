import base64
import time
from datetime import UTC, datetime
from pathlib import Path

from django.test import Client

from profiling.models import ProfileRun
from profiling.series import lines
from profiling.services import intake, runs, summaries, writers

CAPTURES = Path(__file__).parents[1] / "data" / "profiles"
T = int(time.time()) // 300 * 300 - 20 * 86_400
"""The start of a window, 20 days ago."""


def parse(text, cluster="c", precision="s"):
    return lines.parse(enumerate(text.split("\n"), 1), cluster=cluster, precision=precision, now=T)


def line(fields="RSS=1i", at=0, job=1, step=0, task=0, host="n1", **tags):
    more = "".join(f",{name}={value}" for name, value in tags.items())
    return f"task,job={job},step={step},task={task},host={host}{more} {fields} {T + at}\n"


def write(secret, body, query="db=c&precision=s", **headers):
    """Post to `/write` as Slurm's plugin does."""
    headers["Authorization"] = "Basic " + base64.b64encode(f"slurm:{secret}".encode()).decode()
    form = "application/x-www-form-urlencoded"
    return Client(enforce_csrf_checks=True).post(f"/write?{query}", body, form, headers=headers)


def take(text):
    """Store and summarise the lines, and return one of their runs."""
    result = intake.store(parse(text), writers.ClusterWriter())
    assert result.faults == []
    while summaries.refresh(result.run_ids):
        pass
    return ProfileRun.objects.filter(pk__in=result.run_ids).first()


def own_lines(seconds, mib=lambda at: 100, cores=lambda at: 1, more="", **tags):
    """Return a line for each second, as a Shunter node would sample a task."""
    return "".join(
        line(
            f"RSS={mib(at) * 1024},HWM={mib(at) * 1024},CPUTime={cores(at)},"
            f"CPUUtilization={cores(at) * 100},Interval=1{more}",
            at,
            **{"step": "batch"} | tags,
        )
        for at in range(1, seconds + 1)
    )


def run_with_request(
    text, job=1, user="ada", name="", outcome="succeeded", elapsed_s=60, **request
):
    """Make a run whose request and outcome are known."""
    asked = {"nodes": 1, "cpus": 1, "memory_mb": None, "gpus": 0, "time_limit_s": None} | request
    start = runs.JobStart(job=job, name=name, user=user, sluid="", **asked)
    runs.begin([start], at=datetime.fromtimestamp(T, UTC), cluster="c")
    ended = None if outcome == "running" else datetime.fromtimestamp(T + elapsed_s, UTC)
    runs.record_states({job: (outcome, ended)}, cluster="c")
    return take(text)
