"""`shunter topology check`."""

from typing import Any, BinaryIO, NamedTuple

import typer

from shunter.cli import terminal
from topology.fabric import files, route_log
from topology.fabric.hostlist import HostlistError
from topology.fabric.model import Document
from topology.fabric.report import report
from topology.fabric.routing import CannotRoute, Network
from topology.fabric.split import Rules, has_fix

MAX_BYTES = 32 << 20
SUBLISTS_SHOWN = 20


class RouteOptions(NamedTuple):
    nodes: str
    targets: str
    slurm_version: str
    tree_width: int
    route_tree: bool


def run(file: BinaryIO, options: RouteOptions, log: BinaryIO | None, *, as_json: bool) -> int:
    try:
        rules = Rules(options.tree_width, options.route_tree, has_fix(options.slurm_version))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--slurm-version") from None
    cluster, targets = (
        _names(options.nodes, "--nodes"),
        _names(options.targets, "--targets"),
    )
    logged = _text(log, "--log") if log else ""
    if log and not route_log.has_splits(logged):
        raise typer.BadParameter(route_log.NO_SPLITS, param_hint="--log")

    name = str(getattr(file, "name", "<stdin>"))
    document = files.read(_text(file, "FILE"), cluster, filename=name)
    answer: dict[str, Any] = {
        "kind": document.in_effect.kind if document.topologies else None,
        "findings": [finding._asdict() for finding in document.findings],
        **_route(document, targets, rules, logged),
    }
    has_failed = answer["error"] or (answer["result"] and not answer["result"]["passed"])
    answer["passed"] = not (document.has_errors or has_failed)
    if as_json:
        terminal.show_json(answer)
    else:
        for line in _lines(name, answer, options):
            terminal.show(line)
    return 0 if answer["passed"] else 1


def _route(document: Document, targets: list[str] | None, rules: Rules, log: str) -> dict[str, Any]:
    if not (document.topologies and (targets or document.nodes())):
        return {"result": None, "error": None}
    network = Network(document)
    try:
        nodes = network.targets(targets or document.nodes())
    except CannotRoute as error:
        raise typer.BadParameter(
            terminal.escape_controls(str(error)), param_hint="--targets"
        ) from None
    try:
        found = report(network.route(nodes, rules), log)
    except CannotRoute as error:
        return {"result": None, "error": str(error)}
    compared = route_log.compare(log, network, route_tree=rules.route_tree) if log else None
    return {"result": {**found, "log": compared}, "error": None}


def _lines(name: str, answer: dict[str, Any], options: RouteOptions) -> list[str]:
    lines = [
        "{}:{line}: {severity}: {message} [{code}]".format(name, **finding)
        for finding in answer["findings"]
    ]
    if not (result := answer["result"]):
        why = "it names no node; give --nodes." if answer["kind"] else "the file cannot be used."
        return [*lines, f"No route check: {answer['error'] or why}"]
    verdict = "passed" if result["passed"] else "FAILED"
    if result["passed"] and result["log"] and result["log"]["behaves"] == "neither":
        verdict = "passed, but the log differs,"
    lines.append(
        f"Route check {verdict} for Slurm {options.slurm_version} at width {options.tree_width}."
    )
    lines += [problem["message"] for problem in result["problems"]] or [result["summary"]]
    relayed = [each for each in result["sublists"] if each["switch"]]
    lines += [f"  {each['switch']}: {each['nodes'][:200]}" for each in relayed[:SUBLISTS_SHOWN]]
    if len(relayed) > SUBLISTS_SHOWN:
        lines.append(f"  and {len(relayed) - SUBLISTS_SHOWN:,} more")
    return [*lines, result["log"]["summary"]] if result["log"] else lines


def _names(hostlist: str, option: str) -> list[str] | None:
    try:
        return files.read_cluster(hostlist)
    except HostlistError as error:
        raise typer.BadParameter(f"{error}.", param_hint=option) from None


def _text(file: BinaryIO, option: str) -> str:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise typer.BadParameter(
            f"It is over the limit of {MAX_BYTES >> 20} MB.", param_hint=option
        )
    return files.decode(content)
