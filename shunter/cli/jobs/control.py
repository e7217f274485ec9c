"""`shunter change`, `cancel`, `hold` and `release`."""

from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import typer

from shunter.cli import terminal
from shunter.cli.jobs import amounts, options, wording
from shunter.client import Client
from shunter.client.shapes import Array, Job
from shunter.errors import BadInput, Refused

T = TypeVar("T")
ActionResult = tuple[Job | Array, str]
"""The server's response, and a sentence that reports it."""


def change(
    job: options.JobId,
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    begin: options.Begin = None,
    as_json: options.Json = False,
) -> None:
    """Change a queued job, as `why` may suggest."""
    given = options.fields(
        pool=pool,
        name=name,
        nodes=nodes,
        cpus=cpus,
        memory_mb=memory,
        gpus=gpus,
        time_limit_s=time,
        priority=priority,
        labels=labels,
        not_before=begin,
    )
    if not given:
        raise BadInput("Say what to change, such as `--time 30m`.")
    with options.errors_named_by_option():
        changed = Client().change(options.job_id(job), **given)
    if as_json:
        terminal.show_json(changed)
    else:
        terminal.show(f"{wording.title(changed)} now asks {wording.request(changed)}.")


def cancel(ids: options.Ids, as_json: options.Json = False) -> None:
    """Cancel jobs, queued or running."""
    wanted, client = _read(ids), Client()

    def act(each: amounts.Id) -> ActionResult:
        if each.is_array:
            return client.cancel_array(each.number), f"Array a{each.number} is cancelled."
        job = client.cancel(each.number)
        how = "being stopped" if job["state"] == "running" else "cancelled"
        return job, f"{wording.title(job)} is {how}."

    _for_each(wanted, act, as_json=as_json)


def hold(ids: options.Ids, as_json: options.Json = False) -> None:
    """Keep queued jobs from starting. They block nobody meanwhile."""
    _for_queued(_read(ids), Client.hold, "is on hold", as_json=as_json)


def release(ids: options.Ids, as_json: options.Json = False) -> None:
    """Let held jobs start."""
    _for_queued(_read(ids), Client.release, "is released", as_json=as_json)


def _read(words: list[str]) -> list[amounts.Id]:
    return list(dict.fromkeys(options.read(amounts.ids, " ".join(words))))


def _for_queued(
    wanted: list[amounts.Id], call: Callable[[Client, int], Job], done: str, *, as_json: bool
) -> None:
    client, job_ids = Client(), []
    for number, is_array in wanted:
        if is_array:
            queued = client.jobs(array=client.array(number)["id"], state="queued", sort="id")
            job_ids += [job["id"] for job in queued]
        else:
            job_ids.append(number)

    def act(job_id: int) -> ActionResult:
        return (job := call(client, job_id)), f"{wording.title(job)} {done}."

    _for_each(job_ids, act, as_json=as_json)


def _for_each(wanted: list[T], act: Callable[[T], ActionResult], *, as_json: bool) -> None:
    """Act on each in turn. A refusal does not stop the others, but makes the exit status 1."""
    answers = []
    for each in wanted:
        try:
            answer, sentence = act(each)
        except Refused as refusal:
            if refusal.status == HTTPStatus.UNAUTHORIZED:
                raise
            terminal.print_error(refusal)
            continue
        answers.append(answer)
        if not as_json:
            terminal.show(sentence)
    if as_json:
        terminal.show_json(answers)
    raise typer.Exit(int(len(answers) < len(wanted)))
