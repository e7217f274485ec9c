import io
import sys
from datetime import UTC, datetime, timedelta

import pytest

from shunter.cli import terminal
from shunter.cli.jobs import wording
from shunter.cli.jobs.output import RESET, Output


class Screen(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return Screen()


def test_users_text_cannot_control_a_terminal(screen, monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen)
    terminal.show(terminal.Styled("[b]\x1b[2J\u202e\n", "red"))
    assert screen.getvalue() == "\x1b[31m[b]\\x1b[2J\\u202e\\n\x1b[0m\n"


def test_a_table_is_cut_to_the_terminal_by_cells(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "columns", lambda: 22)
    terminal.table([["1", "日本語" * 5, "ends"], ["22", "short", ""]], cut=[1])
    assert capsys.readouterr().out == "1   日本語日本 …  ends\n22  short\n"


def test_output_on_a_terminal_keeps_colours_and_escapes_other_controls(screen):
    output = Output(screen)
    for byte in "\x1b[31mé\r\x1b]52;c;x\x07\x1b[2J".encode():
        output.write(bytes([byte]))
    output.reset_terminal()
    assert screen.getvalue() == f"\x1b[31mé\r\\x1b]52;c;x\\x07\\x1b[2J{RESET}\n"


def test_output_to_a_pipe_is_exact_with_a_heading_where_its_source_changes():
    output = Output(io.TextIOWrapper(pipe := io.BytesIO()))
    for data, node in [(b"\xff\x1b", "n1"), (b"a", "n1"), (b"b\n", "n2"), (b"c", "n1")]:
        output.write(data, heading=node)
    output.reset_terminal()
    assert pipe.getvalue() == b"==> n1 <==\n\xff\x1ba\n==> n2 <==\nb\n==> n1 <==\nc"


def test_a_mirrored_job_is_described_by_slurms_id_and_nodes():
    job = {"id": 5, "name": "", "owner": None, "array_index": None}
    job["slurm"] = {"cluster": "c", "id": "7_3", "account": None, "mirrored": True}
    job["placement"] = [{"node": "n[01-04],m1", "gpus": []}]
    job["reason"] = {"message": "jobs are ahead of it", "figures": {"inferred": True}}
    assert wording.title(job) == "Job 5 (Slurm's 7_3)"
    assert (wording.owner(job), wording.nodes(job)) == ("-", "n[01-04],m1")
    assert wording.reason(job) == "jobs are ahead of it (blockers inferred)"


@pytest.mark.parametrize(
    ("by", "opening"), [("slurm", "Slurm expects it"), ("shunter", "It is expected")]
)
def test_an_estimate_says_whose_it_is(by, opening):
    start = (datetime.now(UTC) + timedelta(days=3, minutes=30)).isoformat()
    sentence = wording.forecast_sentence({"expected_start": start, "estimated_by": by})
    assert sentence.startswith(f"{opening} to start in 3 d, at ")
