import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from shunter.cli.jobs import job_context, scripts
from shunter.errors import BadInput

CLEAN = "#!/bin/bash\n#SBATCH -J café\necho done\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed_by(*words):
    return subprocess.check_output(["bash", "-c", scripts.of(words).command()], text=True)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
    ],
)
def test_however_it_was_saved_it_is_the_clean_file(content):
    Path("job.sh").write_bytes(content)
    script = scripts.of(["job.sh"])
    assert (script.source, script.command()) == (CLEAN, CLEAN)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("job.sh", CLEAN.encode("cp1252"), "job.sh:2: This is not UTF-8"),
        ("job.sh", "echo a".encode("utf-16-le"), "UTF-16"),
        ("job.sh", CLEAN.encode("utf-32"), "UTF-32"),
        ("job.sh", b"#SBATCH -c 2\n\n", "no command"),
        ("job.sh", b"", "no command"),
        ("train.py", b"import os\n", "Submit `python train.py`"),
        pytest.param("data", b"x" * (5 << 20), "over the limit of 4 MB", id="large"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(name, content, words):
    Path(name).write_bytes(content)
    with pytest.raises(BadInput, match=words):
        scripts.of([name])


@pytest.mark.parametrize(("word", "why"), [("missing.sh", "No such file"), (".", "Is a directory")])
def test_a_missing_script_is_an_error(word, why):
    with pytest.raises(BadInput, match=why):
        scripts.of([word])


def test_words_stay_words_and_one_quoted_line_is_for_the_shell():
    Path("echo").write_text("a file that only shares the program's name")
    assert printed_by("echo", "$HOME; x", "it's") == "$HOME; x it's\n"
    assert printed_by("X=1", "printenv", "X") == "1\n"
    assert printed_by("echo a | tr a b") == "b\n"
    assert printed_by(sys.executable, "-c", "print(6 * 7)") == "42\n"


def test_a_shell_script_gets_its_arguments_and_keeps_its_line_numbers():
    Path("job.sh").write_text('#!/bin/bash\n\necho "$LINENO|$1|$2"\necho $LINENO\n')
    assert printed_by("job.sh", "a b", "$c") == "3|a b|$c\n4\n"


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("true", ["--dry-run"], "--dry-run goes to job.sh"),
        ('cd "$(dirname "$0")"', [], "`shunter submit bash job.sh`"),
        ("echo one \\ \n  two\n# three \\ \n", [], "job.sh:1: The space at the end"),
    ],
)
def test_a_likely_surprise_is_pointed_out(text, arguments, words):
    Path("job.sh").write_text(text)
    [warning] = scripts.of(["job.sh", *arguments]).warnings()
    assert words in warning


def test_a_python_script_runs_where_it_lies_and_keeps_its_directives():
    Path("src").mkdir()
    Path("src/beside.py").write_text("word = 'found'")
    text = (
        f"#!{sys.executable}\n#SBATCH -q long\nimport beside, sys; print(beside.word, sys.argv[1])"
    )
    Path("src/train.py").write_text(text)
    assert printed_by("src/train.py", "a b") == "found a b\n"
    assert scripts.of(["src/train.py", "x"]).text.startswith("#\n#SBATCH -q long\n")
    assert scripts.of(["src/train.py"]).command() == text


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["SEED=1", "python", "-u", "src/train.py", "x.py"], "train.py"),
        (["/usr/bin/make", "all"], "make"),
        (["sleep 5 && true"], "sleep"),
        (["a\x1b[2Jb", "c"], "a[2Jb"),
    ],
)
def test_a_job_is_named_after_what_it_runs(words, name):
    assert scripts.of(words).name == name


def test_the_folder_keeps_the_shells_name_for_it(tmp_path, monkeypatch):
    (link := tmp_path / "link").symlink_to(tmp_path)
    monkeypatch.setenv("PWD", str(link))
    assert [job_context.folder(each) for each in ("", "a", "/b")] == [f"{link}", f"{link}/a", "/b"]
    monkeypatch.setenv("PWD", "/")
    assert job_context.folder() == str(tmp_path)


@pytest.fixture
def shell(monkeypatch):
    secrets = ["SHUNTER_TOKEN", "SHUNTER_JOIN_TOKEN", "SHUNTER_SECRET_KEY", "DATABASE_URL"]
    variables = {"CONDA_PREFIX": "/conda", "MASTER_PORT": "1", "SHLVL": "2"}
    variables |= dict.fromkeys(secrets, "hush")
    monkeypatch.setattr(job_context, "os", SimpleNamespace(environ=variables))
    return variables


@pytest.mark.parametrize(
    ("exports", "wanted"),
    [
        (["ALL"], {"CONDA_PREFIX": "/conda", "MASTER_PORT": "1"}),
        (["ALL", "MASTER_PORT=a=b"], {"CONDA_PREFIX": "/conda", "MASTER_PORT": "a=b"}),
        (["NONE"], {}),
        (["DATABASE_URL"], {"DATABASE_URL": "hush"}),
    ],
)
def test_the_environment_goes_without_secrets_unless_they_are_named(shell, exports, wanted):
    assert job_context.environment(exports, token="hush") == wanted


def test_a_job_does_not_pass_on_what_describes_itself(shell):
    shell |= dict.fromkeys(["SHUNTER_JOB_ID", "SHUNTER_ARRAY_INDEX", "SLURM_JOB_ID"], "1")
    assert job_context.environment(["ALL"], token="hush") == {"CONDA_PREFIX": "/conda"}


@pytest.mark.parametrize("value", ["Bearer hush", "\udcff", pytest.param("x" * 2**17, id="long")])
def test_a_variable_that_cannot_go_is_named(shell, capsys, value):
    shell["ODD"] = value
    assert "ODD" not in job_context.environment(["ALL"], token="hush")
    assert "will not have ODD" in capsys.readouterr().err
