"""`shunter why`."""

from collections.abc import Iterator

from core.words import duration, listed
from shunter.cli import terminal
from shunter.cli.jobs import blocker_tree, options, wording
from shunter.cli.terminal import Part, Styled
from shunter.client import Client
from shunter.client.shapes import Forecast, Job, Why


def why(job: options.JobId, as_json: options.Json = False) -> None:
    """Say who is in a job's way, when it should start, and what would start it sooner."""
    job_id, client = options.job_id(job), Client()
    answer = client.why(job_id)
    root = blocker_tree.of(client, found := client.job(job_id))
    if as_json:
        terminal.show_json({**answer, **root})
    elif found["state"] != "queued":
        terminal.show(f"{wording.title(found)} {wording.status_phrase(found)}.")
        if end := answer.get("likely_end"):
            terminal.show(f"It is likely to end about {wording.clock_time(end)}.")
    else:
        _explain(root, answer)


def show_suggestions(forecast: Forecast, *, command: str = "") -> None:
    for suggestion in forecast["suggestions"] or []:
        terminal.show(f"It {suggestion['message']}:")
        terminal.show("  ", Styled(command + wording.as_options(suggestion["change"]), "green"))


def _explain(root: blocker_tree.BlockerNode, answer: Why) -> None:
    job, reason = root["job"], root["job"]["reason"]
    place = f"is number {answer['position']:,} in line" if answer["position"] else "waits"
    opening = Styled(f"{wording.title(job)} {place} in the pool {job['pool']}:", "bold")
    terminal.show(opening, f" {wording.reason_and_remedy(job)}")
    if root["blockers"]:
        terminal.show()
        first = _row(job, "", f"priority {job['effective_priority']}")
        terminal.table([first, *_rows(root, "")], cut=(1, 4, 5))
        shown = {each["id"] for each in blocker_tree.jobs_in(root)}
        if (roots := answer["root_blockers"]) and shown.isdisjoint(roots):
            terminal.show(f"It ultimately waits for {listed([f'job {each}' for each in roots])}.")
        terminal.show()
    if guarded_at := answer.get("guarded_at"):
        terminal.show(f"Shorter jobs may pass it until {wording.clock_time(guarded_at)}.")
    if answer.get("likely_start"):
        terminal.show(Styled(wording.likely_sentence(answer), "bold"))
        if by_limits := answer["expected_start"]:
            terminal.show(f"If every job runs to its limit: {wording.clock_time(by_limits)}.")
    elif not (reason and reason["message"] == answer["forecast_note"]):
        terminal.show(Styled(wording.forecast_sentence(answer), "bold"))
        if note := wording.likely_sentence(answer):
            terminal.show(note)
    show_suggestions(answer, command=f"shunter change {job['id']} ")


def _rows(node: blocker_tree.BlockerNode, indent: str) -> Iterator[list[Part]]:
    fork, end, stem = terminal.unicode_or_ascii("├─ ,└─ ,│  ", "|- ,`- ,|  ").split(",")
    for blocker in node["blockers"]:
        is_last = blocker is node["blockers"][-1] and not node["more"]
        yield _row(job := blocker["job"], indent + (end if is_last else fork), _remark(job))
        yield from _rows(blocker, indent + ("   " if is_last else stem))
    if node["more"]:
        ellipsis = terminal.unicode_or_ascii("…", "...")
        yield [indent + end + ellipsis, f"{node['more']:,} more", "", "", "", ""]


def _row(job: Job, branch: str, remark: str) -> list[Part]:
    name, owner = wording.name(job) or "-", wording.owner(job)
    return [f"{branch}{job['id']}", name, owner, wording.state(job), wording.size(job), remark]


def _remark(job: Job) -> str:
    if job["state"] == "queued":
        is_outranked = job["reason"] and job["reason"]["code"] == "priority"
        priority = f"priority {job['effective_priority']}"
        return priority if is_outranked else f"{priority}; {wording.reason(job)}"
    if job["state"] != "running":
        return ""
    if not (limit_s := job["time_limit_s"]):
        return "no time limit"
    return f"at most {duration(limit_s - wording.elapsed_s(job))} left"
