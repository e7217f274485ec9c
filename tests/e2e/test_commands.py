"""Starting Shunter: from a wheel, from a git URL, and with something wrong."""

import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy
import pytest

from tests.support import servers
from tests.support.service import SHUNTER, Service, clean_environment, free_port
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
BATCH_SCRIPT = """#!/bin/bash
#SBATCH --ntasks=2 --output=batch.out
srun bash -c 'echo "task $SLURM_PROCID of $SLURM_NTASKS"'
"""


def error_message(home, *arguments, **variables):
    environment = clean_environment() | {"SHUNTER_HOME": str(home), "no_proxy": "*"} | variables
    run = subprocess.run([*SHUNTER, *arguments], env=environment, capture_output=True, timeout=60)
    assert run.returncode == (3 if "worker" in arguments else 1)
    assert b"Traceback" not in run.stderr
    return run.stderr.decode()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SHUNTER_TICK_S", "soon"),
        ("SHUNTER_DEBUG", "maybe"),
        ("DATABASE_URL", "mysql://me:hush@127.0.0.1/x"),
        ("REDIS_URL", "redis://:hush@127.0.0.1:port"),
        ("SHUNTER_PROFILE_TAGS", "cluster,partition"),
        ("SHUNTER_PLUGINS", "no.such.Plugin"),
    ],
)
def test_a_malformed_variable_stops_start_up_and_is_named(tmp_path, name, value):
    text = error_message(tmp_path, "up", "--port=0", **{name: value})
    assert (name in text, "hush" in text) == (True, False)


def test_a_database_that_does_not_answer_is_named(tmp_path):
    url = f"postgresql://me@127.0.0.1:{free_port()}/x"
    assert "Cannot use the database" in error_message(tmp_path, "up", "--port=0", DATABASE_URL=url)


def test_a_step_outside_a_job_says_so(tmp_path):
    assert "only inside a job" in error_message(tmp_path, "step", "--", "true")


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in error_message(tmp_path, "up", f"--port={taken.getsockname()[1]}")


def test_the_data_folder_is_private_locked_and_kept_from_the_demo(tmp_path):
    with Service(tmp_path) as service:
        modes = [
            stat.S_IMODE(path.stat().st_mode) for path in (service.home, service.home / "token")
        ]
        assert modes == [0o700, 0o600]
        assert "already using" in error_message(service.home, "up", "--port=0")

        worker = ["worker", "--pool=default", "--node=far", f"--url={service.url}"]
        assert "has not joined" in error_message(tmp_path / "far", *worker)
        assert "unknown, expired" in error_message(
            tmp_path / "far", *worker, SHUNTER_JOIN_TOKEN="x"
        )
    assert "holds real data" in error_message(service.home, "up", "--port=0", "--demo")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("source") / "shunter"
    shutil.copytree(
        ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(".*", "*.so", "*.pyc")
    )
    git = [servers.program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return folder


def build_wheel(source, folder, **variables):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=source, env=os.environ | variables, check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_puts_only_two_names_at_the_top_of_site_packages(source, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
    subprocess.run(build, cwd=source, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.tar.gz")), tmp_path / "sdist")
    [source] = (tmp_path / "sdist").iterdir()
    tops = {
        name.split("/")[0] for name in zipfile.ZipFile(build_wheel(source, tmp_path)).namelist()
    }
    assert {top for top in tops if not top.endswith(".dist-info")} == {"shunter", "bytewindows.py"}


@pytest.mark.parametrize(("compiler", "backend"), [("cc", "c"), ("false", "numpy")])
@pytest.mark.parametrize("project", [".", "loader"])
def test_the_loader_needs_only_numpy_with_or_without_a_compiler(
    source, tmp_path, compiler, backend, project
):
    servers.program(compiler)
    wheel = build_wheel(source / project, tmp_path, CC=compiler)
    assert ("abi3" in wheel.name) == (backend == "c")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    for part in Path(numpy.__file__).parents[1].glob("numpy*"):
        (tmp_path / "site" / part.name).symlink_to(part)
    code = """if True:
        from bytewindows import *
        print(BACKEND, Loader(Corpus("text").split(0, 3, 2), 1, seed=0).batch(0)[1])
    """
    (tmp_path / "site" / "text").write_text("abc")
    run = subprocess.run([sys.executable, "-Sc", code], cwd=tmp_path / "site", capture_output=True)
    assert run.stdout.decode() == f"{backend} [[98 99]]\n", run.stderr


def test_the_loaders_own_distribution_has_no_command_and_can_be_installed_beside_shunter(
    source, tmp_path
):
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def pip(*words):
        subprocess.run([python, "-m", "pip", *words], check=True, cwd=tmp_path)

    def found_in():
        code = "import bytewindows.corpus as c, bytewindows as b; print(b.BACKEND, c.__file__)"
        backend, file = subprocess.check_output([python, "-c", code], cwd=tmp_path).split()
        return backend.decode(), str(Path(file.decode()).parent.relative_to(packages))

    build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
    subprocess.run(build, cwd=source / "loader", check=True)
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    pip(*install, own := next(tmp_path.glob("bytewindows*.tar.gz")))
    [metadata] = packages.glob("bytewindows*/METADATA")
    assert re.findall(r"^Requires-Dist: (\w+)[^;\n]*$", metadata.read_text(), re.M) == ["numpy"]
    assert not python.with_name("shunter").exists()

    pip(*install, build_wheel(source, tmp_path))
    assert found_in() == ("c", "bytewindows")
    pip("uninstall", "--yes", "bytewindows")
    assert found_in() == ("c", "shunter/_apps/bytewindows")
    pip(*install, own)
    pip("uninstall", "--yes", "shunter")
    assert found_in() == ("c", "bytewindows")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_shunter_runs_outside_the_checkout(source, tmp_path, origin):
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    # It borrows our dependencies, but not the link to the checkout that stands among them.
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    wanted = build_wheel(source, tmp_path) if origin == "wheel" else f"git+file://{source}"
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", *install, wanted], check=True, cwd=tmp_path)

    check = [python.with_name("shunter"), "topology", "check", "-"]
    subprocess.run(check, input=b"SwitchName=a Nodes=n[1-4]", check=True, cwd=tmp_path)
    shunter = python.with_name("shunter")
    service = Service(tmp_path, "--cpus=2", program=[str(shunter)])
    with service if origin == "wheel" else service.migrated():
        (tmp_path / "batch.sh").write_text(BATCH_SCRIPT)
        submit = [shunter, "submit", "--wait", "batch.sh"]
        subprocess.run(submit, env=service.environment, check=True, cwd=tmp_path, timeout=180)
        tasks = sorted((tmp_path / "batch.out").read_text().splitlines())
        assert tasks == ["task 0 of 2", "task 1 of 2"]

        job_id = service.submit(f"{python} -c 'import shunter; print(shunter); import scheduler'")
        service.wait_for(job_id, "failed")
        assert str(packages) in service.output(job_id)
        assert "No module named 'scheduler'" in service.output(job_id)
        upload = {"data": {"name": "d"}, "files": {"file": bytes(range(256))}}
        service.api.post("datasets/", **upload).raise_for_status()
        until(lambda: service.get("datasets/d/")["sha256"], "the survey")
        for path in ("/login/", "/static/core/shunter.css", "/static/plotly/plotly.min.js"):
            assert service.api.get(service.url + path).status_code == 200
