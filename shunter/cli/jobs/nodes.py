"""`shunter nodes`, `drain` and `resume`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from core.words import listed, memory
from scheduler.sbatch import values
from shunter.cli import terminal
from shunter.cli.jobs import options, wording
from shunter.client import Client
from shunter.client.shapes import Node
from shunter.errors import BadInput, Refused, ShunterError
from topology.fabric.hostlist import fold

HEADINGS = ("NODE", "POOL", "STATE", "CPUS", "GPUS", "MEMORY", "LABELS", "REASON")
STYLES = {"up": "green", "down": "red", "faulty": "red", "quarantined": "red"}
MAX_LOOKUPS = 5
"""For more names than this, it is quicker to list every node."""

Hosts = Annotated[list[str], typer.Argument(metavar="NODES", help="Names, or as rig[01-16].")]


def nodes(
    hosts: Annotated[
        list[str] | None, typer.Argument(metavar="NODES", help="Only these, as rig[01-16].")
    ] = None,
    pool: options.PoolName = None,
    as_json: options.Json = False,
) -> None:
    """List nodes: their state, what is held on each, and why any is drained."""
    client = Client()
    found = _named(client, ",".join(hosts), pool) if hosts else list(client.nodes(pool=pool))
    if pool and not found:
        client.pool(pool)  # A mistyped pool should not pass for an empty one.
    if as_json:
        terminal.show_json(found)
    elif found:
        held = _held(client, pool)
        rows = [_row(node, held[node["pool"], node["name"]]) for node in found]
        terminal.table([terminal.headings(*HEADINGS), *rows], cut=(0, 6, 7))
    else:
        terminal.note("There is no node yet.")


def drain(
    hosts: Hosts,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Anyone sees it.")] = "",
    pool: options.PoolName = None,
    as_json: options.Json = False,
) -> None:
    """Give nodes no more jobs. Those that they have run on."""
    client = Client()
    found = find(client, ",".join(hosts), pool)
    act_on(found, lambda node_id: client.drain(node_id, reason), "Drained", as_json=as_json)


def resume(hosts: Hosts, pool: options.PoolName = None, as_json: options.Json = False) -> None:
    """Give drained or quarantined nodes jobs again."""
    client = Client()
    act_on(find(client, ",".join(hosts), pool), client.resume, "Resumed", as_json=as_json)


def names_in(hosts: str) -> list[str]:
    if not (names := list(dict.fromkeys(options.read(values.hosts, hosts)))):
        raise BadInput("Name a node.")
    return names


def find(client: Client, hosts: str, pool: str | None) -> list[Node]:
    """Return one node for each name, or refuse before anything has been changed."""
    found = _named(client, hosts, pool)
    name, count = Counter(node["name"] for node in found).most_common(1)[0]
    if count > 1:
        pools = [node["pool"] for node in found if node["name"] == name]
        raise ShunterError(f"{listed(pools)} each have a node {name}. Choose one with --pool.")
    return found


def act_on(found: Sequence[Node], act: Callable[[int], Node], verb: str, *, as_json: bool) -> None:
    """Act on each node. One refusal does not stop the rest, and is said once."""
    done, refusals = [], set()
    for node in found:
        try:
            with options.errors_named_by_option():
                done.append(act(node["id"]))
        except Refused as refusal:
            if str(refusal) not in refusals:
                terminal.print_error(refusal)
            refusals.add(str(refusal))
    if as_json:
        terminal.show_json(done)
    elif done:
        terminal.show(f"{verb} {fold(node['name'] for node in done)}.")
    raise typer.Exit(1 if refusals else 0)


def _named(client: Client, hosts: str, pool: str | None) -> list[Node]:
    names = set(names_in(hosts))
    queries: Sequence[str | None] = sorted(names) if len(names) <= MAX_LOOKUPS else [None]
    found = [
        n for name in queries for n in client.nodes(pool=pool, name=name) if n["name"] in names
    ]
    if missing := names - {node["name"] for node in found}:
        if pool:
            client.pool(pool)
        raise ShunterError(
            f"There is no node {fold(sorted(missing))}{f' in {pool}' if pool else ''}."
        )
    return found


def _held(client: Client, pool: str | None) -> defaultdict[tuple[str, str], Counter[str]]:
    held: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for job in client.jobs(state="running", pool=pool, brief=True):
        for name in values.hosts(wording.nodes(job)):
            held[job["pool"], name].update(cpus=job["cpus"], gpus=job["gpus"])
    return held


def _row(node: Node, held: Counter[str]) -> list[terminal.Part]:
    state = _state(node)
    foreign = ",".join(map(str, node.get("foreign_gpus", [])))
    notes = [
        node.get("drain_reason"),
        node["fault"],
        foreign and f"GPU {foreign} used outside a job",
    ]
    return [
        *(node["name"], node["pool"], terminal.Styled(state, STYLES.get(state, "yellow"))),
        f"{held['cpus']}/{node['cpus']}",
        f"{held['gpus']}/{node['gpus']}" if node["gpus"] else "-",
        memory(node["memory_mb"]) if node["memory_mb"] else "-",
        ",".join(sorted({*node["labels"], *node["reported_labels"]})) or "-",
        " ".join("; ".join(filter(None, notes)).split()),
    ]


def _state(node: Node) -> str:
    conditions = {
        "down": node["state"] != "up",
        "quarantined": node.get("quarantined"),
        "drained": node["drained"],
        "faulty": node["fault"],
        "resetting": node.get("resetting_until"),
        "suspect": node.get("suspect"),
    }
    return next((state for state, holds in conditions.items() if holds), "up")
