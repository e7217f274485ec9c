"""Reading a topology file into a document with its findings, and exporting one."""

import re
from collections.abc import Sequence
from contextlib import suppress

import webencodings

from topology.fabric import checks, hostlist
from topology.fabric.findings import MAX_NAMES, Findings, StopReading, quoted
from topology.fabric.formats import conf, topology_yaml
from topology.fabric.model import Document, Format, Topology

NO_LIMIT = 2**62
BOM = "\ufeff"
_WITHOUT_BOM = webencodings.Encoding("utf-8", webencodings.UTF8.codec_info)
"""UTF-8 as an object of its own, so that the decoder's answer shows if it found a mark."""
_FIRST_STATEMENT = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*(```|~~~)", re.MULTILINE)
_LOOKALIKE_SPACE = re.compile(r"^[^#\n]*?([\xa0\u2000-\u200b\u202f\u3000\ufeff])", re.MULTILINE)


class CannotExport(ValueError):
    pass


def decode(content: bytes) -> str:
    """Decode a file. A byte-order mark stays in the text, to be reported: Slurm cannot read it."""
    text, encoding = webencodings.decode(content, _WITHOUT_BOM, errors="replace")
    return str(text if encoding is _WITHOUT_BOM else BOM + text)


def read_cluster(nodes: str, limit: int = MAX_NAMES) -> list[str] | None:
    return list(dict.fromkeys(hostlist.expand(nodes, limit=limit))) or None


def read(
    text: str, cluster: Sequence[str] | None = None, *, filename: str = "", limit: int = MAX_NAMES
) -> Document:
    findings, topologies = Findings(limit), []
    if text.startswith(BOM):
        message = (
            "It begins with a byte-order mark, which Slurm cannot read. Save it as plain UTF-8."
        )
        findings.error("byte-order-mark", 1, message)
        text = text.lstrip(BOM)
    form = _detect(text)
    with suppress(StopReading):
        topologies = checks.check(_parse(text, form, filename, findings), cluster, findings)
    return Document(form, findings.in_order(), [] if findings.refused else topologies, cluster)


def export(document: Document, form: Format) -> str:
    """Write the document: every topology as YAML, or the one in effect as conf."""
    wanted = list(document.topologies) if form is Format.YAML else [document.in_effect]
    if form is Format.YAML:
        text = topology_yaml.write(wanted)
    elif (kind := wanted[0].kind) in conf.NAME_KEYS:
        text = conf.write(wanted[0])
    else:
        raise CannotExport(f"A {kind} topology cannot be written as topology.conf. Export YAML.")
    again = read(text, limit=NO_LIMIT).topologies
    if [each.groups for each in again] != [each.groups for each in wanted]:
        raise CannotExport(f"A name in it has characters that {form} cannot hold. Rename that.")
    return text


def _detect(text: str) -> Format:
    first = _FIRST_STATEMENT.search(text)
    if first and re.match(r"[-\[{%]|[\"']?\w+[\"']?[ \t]*:", first[1]):
        return Format.YAML
    return Format.SCONTROL if conf.is_scontrol_output(text) else Format.CONF


def _parse(text: str, form: Format, filename: str, findings: Findings) -> list[Topology]:
    if odd := re.search(r"[\0\ud800-\udfff]|\r(?![\r\n]|\Z)", text):
        message = "It has a NUL or a lone carriage return. Save it as UTF-8 with Unix line ends."
        raise findings.stop_reading("syntax", text.count("\n", 0, odd.start()) + 1, message)
    if fence := _FENCE.search(text):
        message = (
            f"{fence[1]} is a Markdown code fence, which Slurm cannot read. "
            "Remove the fences, and any text outside them."
        )
        raise findings.stop_reading("syntax", text.count("\n", 0, fence.start()) + 1, message)
    if space := _LOOKALIKE_SPACE.search(text):
        message = (
            f"{quoted(space[1])} looks like a space, but Slurm reads it as a letter. Retype it."
        )
        raise findings.stop_reading("syntax", text.count("\n", 0, space.start()) + 1, message)
    if form is Format.SCONTROL:
        report = findings.error if filename.endswith(".conf") else findings.note
        message = (
            "This is scontrol's output, which Slurm refuses as a topology.conf. Export it first."
        )
        report("scontrol-output", 1, message)
    if form is Format.YAML:
        topologies = topology_yaml.read(text, findings)
    else:
        topologies = conf.read(text, findings, from_scontrol=form is Format.SCONTROL)
    if not topologies and not findings.refused:
        findings.refuse("empty-file", 1, "It declares nothing. Add a switch, a block or a ring.")
    return topologies
