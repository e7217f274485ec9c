"""`shunter profile`."""

from collections.abc import Iterator
from typing import Any

from core.words import counted, duration, memory, size
from shunter.cli import terminal
from shunter.cli.jobs import options, wording
from shunter.cli.terminal import Part, Styled
from shunter.client import Client

HEADINGS = ("STEP", "TASKS", "TIME", "CPU TIME", "PEAK MEMORY", "READ", "WRITTEN")
BAR = 20


def profile(job: options.JobId, as_json: options.Json = False) -> None:
    """Show what a job used against what it asked for, with advice."""
    job_id, client = options.job_id(job), Client()
    found, run = client.job(job_id), client.profile(job_id)
    if as_json:
        terminal.show_json(run)
        return
    status_phrase = (
        "is queued again" if found["state"] == "queued" else wording.status_phrase(found)
    )
    terminal.show(Styled(f"{wording.title(found)} {status_phrase}.", "bold"))
    if not run["steps"]:
        terminal.show("No sample of it has come.")
    for rows in (list(_gauges(run)), _steps(run)):
        if rows:
            terminal.show()
            terminal.table(rows)
    # An older server sends neither.
    if run.get("tries", 1) > 1:
        terminal.show(f"These figures are of all {run['tries']:,} tries.")
    if run["steps"] and run.get("caveat"):
        terminal.show("Not final. " * (run["figures"] == "pending") + run["caveat"])
    for cause in dict.fromkeys(gap["cause"] for gap in run["gaps"]):
        terminal.warn(f"Some samples are missing: {cause}")
    for advice in run["advice"]:
        terminal.show()
        terminal.show(advice["message"])
        if advice["change"]:
            terminal.show("  ", Styled(wording.as_options(advice["change"]), "green"))


def _gauges(run: dict[str, Any]) -> Iterator[list[Part]]:
    if (share := run["cpu_efficiency"]) is not None:
        yield _gauge("CPU", share, f"of {counted(run['cpus'] * run['nodes'], 'CPU')}, on average")
    if (share := run["memory_efficiency"]) is not None:
        yield _gauge("Memory", share, f"of {memory(run['memory_mb'])}, at its peak")
    if (share := run["gpu_efficiency"]) is not None:
        yield _gauge("GPU", share, f"of {counted(run['gpus'] * run['nodes'], 'GPU')}, on average")


def _gauge(label: str, share: float, of_what: str) -> list[Part]:
    full, empty = terminal.unicode_or_ascii("█", "#"), terminal.unicode_or_ascii("░", ".")
    bar = (full * round(min(share, 1) * BAR)).ljust(BAR, empty)
    return [label, Styled(bar, "blue"), f"{share:4.0%} {of_what}"]


def _steps(run: dict[str, Any]) -> list[list[Part]]:
    rows: list[list[Part]] = [
        [
            step["step"],
            f"{step['tasks']:,}",
            duration(step["last_sample"] - step["first_sample"] + 1),
            duration(step["cpu_time_s"]),
            size(peak) if (peak := step["peak_memory_kib"] or step["peak_total_rss_kib"]) else "-",
            size(step["read_mib"] * 1024),
            size(step["write_mib"] * 1024),
        ]
        for step in run["steps"]
    ]
    return [terminal.headings(*HEADINGS), *rows] if rows else []
