"""The `shunter` command. Each subcommand imports what it needs only when it is called."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from shunter import __version__
from shunter.cli.group import LazyCommandGroup
from shunter.common.roles import Role
from shunter.errors import ShunterError

app = typer.Typer(cls=LazyCommandGroup, no_args_is_help=True, pretty_exceptions_enable=False)

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Cpus = Annotated[int | None, typer.Option(min=1, help="Offer this many CPUs, not all.")]
Memory = Annotated[int | None, typer.Option(min=1, help="Offer this much memory, not all.")]
Gpus = Annotated[int | None, typer.Option(min=0, help="Offer this many GPUs, not all.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def shunter(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A job scheduler for shared compute that explains itself."""


@app.command()
def up(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Demo data, in its own folder.")] = False,
    cpus: Cpus = None,
    memory_mb: Memory = None,
    gpus: Gpus = None,
) -> None:
    """Run Shunter, with this machine as a node of the pool `default`."""
    from shunter.cli.service import run
    from shunter.node.hardware import Machine

    run(host=host, port=port, demo=demo, machine=Machine.detect(cpus, memory_mb, gpus))


@app.command()
def setup(
    join_token_file: Annotated[
        Path | None, typer.Option(help="Write a join token for that pool here.")
    ] = None,
) -> None:
    """For `serve`: migrate, and make the first admin and the pool `default`. Safe to repeat."""
    from shunter.cli.service import set_up

    set_up(join_token_file)


@app.command()
def serve(
    roles: Annotated[list[Role], typer.Argument(help="Several get a process each.")],
    host: Host = "127.0.0.1",
    port: Port = 8000,
) -> None:
    """Run some of the server's parts, where `up` runs them all."""
    from shunter.cli.children import exit_on_signal

    exit_on_signal()
    from shunter.cli import service

    service.serve(list(dict.fromkeys(roles)), host=host, port=port)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")],
) -> None:
    """Save the rows, embedded samples, uploads and keys. Shunter may be running."""
    _prepare_for_storage()
    from shunter.cli.storage import backups

    backups.back_up(file)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
) -> None:
    """Put a backup into an empty database, embedded or PostgreSQL."""
    _prepare_for_storage()
    from shunter.cli.storage import backups

    backups.restore(file)


@app.command()
def move(what: Literal["rows", "samples"]) -> None:
    """Take the embedded rows to DATABASE_URL, or the embedded samples to INFLUXDB_URL."""
    _prepare_for_storage()
    from shunter.cli.storage import moves

    moves.rows() if what == "rows" else moves.samples()


def _prepare_for_storage() -> None:
    from shunter.cli import roles
    from shunter.cli.storage import signals

    signals.exit_cleanly()
    roles.load(views=False)


@app.command()
def worker(
    pool: Annotated[str, typer.Option(help="The pool to join.")],
    url: Annotated[str, typer.Option(envvar="SHUNTER_URL", help="The server's address.")],
    node: Annotated[str | None, typer.Option(help="Its name, if not the host's.")] = None,
    broker: Annotated[
        str | None, typer.Option(envvar="REDIS_URL", help="For wake-ups. Without it, it polls.")
    ] = None,
    cpus: Cpus = None,
    memory_mb: Memory = None,
    gpus: Gpus = None,
    label: Annotated[
        list[str] | None, typer.Option(help="For jobs to require. Repeatable.")
    ] = None,
    address: Annotated[
        str | None, typer.Option(help="By which other nodes reach it, if not the host's name.")
    ] = None,
    join_token_file: Annotated[
        typer.FileText | None, typer.Option(help="In place of SHUNTER_JOIN_TOKEN.")
    ] = None,
) -> None:
    """Join this machine to a pool. The first time, set SHUNTER_JOIN_TOKEN from the pool's page."""
    from shunter.cli.node import run
    from shunter.node.hardware import Machine

    if join_token_file:
        with join_token_file:
            os.environ["SHUNTER_JOIN_TOKEN"] = join_token_file.read().strip()
    machine = Machine.detect(cpus, memory_mb, gpus).with_labels_and_address(label or [], address)
    run(url=url, pool=pool, name=node, broker=broker, machine=machine)


@app.command(context_settings={"allow_interspersed_args": False})
def step(
    command: Annotated[list[str], typer.Argument(help="What each task runs, after `--`.")],
    tasks: Annotated[int, typer.Option("--tasks", "-n", min=1, max=1024, help="Per node.")] = 1,
    nodes: Annotated[
        int | None, typer.Option("--nodes", "-N", min=1, help="On so many of the job's nodes.")
    ] = None,
    nodelist: Annotated[str, typer.Option("--nodelist", "-w", help="On these, as n[1-4].")] = "",
    label: Annotated[bool, typer.Option("--label", "-l", help="Put ranks before lines.")] = False,
) -> None:
    """Inside a job: run the next numbered step on its nodes. Each task is profiled by itself."""
    if nodes or nodelist or label or os.environ.get("SHUNTER_LAUNCH") == "once":
        from shunter import apps

        apps.add_to_path()
        from shunter.cli import spread_step

        os._exit(spread_step.run(command, tasks, nodes, nodelist, label))
    from shunter.cli.step import run

    os._exit(run(command, tasks))  # Python's shutdown would be charged to the job.


@app.command(hidden=True, context_settings={"allow_interspersed_args": False})
def session(
    command: Annotated[list[str] | None, typer.Argument()] = None,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds to wait for the client.")] = 60,
) -> None:
    """The script of the job that `shunter shell` submits."""
    from shunter.channels.session import host

    raise typer.Exit(host(command or [], timeout))


@app.command()
def shims(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if need be.")],
) -> None:
    """Write sbatch, srun, squeue, sacct, scancel, scontrol and sinfo for Shunter into a folder."""
    from shunter.cli.shims import install

    install(folder)


topology = typer.Typer(no_args_is_help=True, help="Slurm's topology files. Needs no server.")
app.add_typer(topology, name="topology")


@topology.command()
def check(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="The file, or - for standard input.")
    ],
    nodes: Annotated[str, typer.Option(help="The cluster, in slurm.conf's order.")] = "",
    targets: Annotated[str, typer.Option(help="Whom to send to, if not all nodes.")] = "",
    slurm_version: Annotated[str, typer.Option(help="Whose rules to route by.")] = "26.05.2",
    tree_width: Annotated[int, typer.Option(min=1, max=65_533, help="TreeWidth.")] = 16,
    route_tree: Annotated[bool, typer.Option(help="Whether TopologyParam has RouteTree.")] = True,
    log: Annotated[typer.FileBinaryRead | None, typer.Option(help="A slurmctld log.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Report a file's findings and route a message over it. Exits with 1 if either is bad."""
    from shunter import apps

    apps.activate()
    from shunter.cli.topology import RouteOptions, run

    route_options = RouteOptions(nodes, targets, slurm_version, tree_width, route_tree)
    raise typer.Exit(run(file, route_options, log, as_json=as_json))


dataset = typer.Typer(no_args_is_help=True, help="Files of training data. Needs no server.")
app.add_typer(dataset, name="dataset")


@dataset.command("check")
def check_dataset(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files, folders or patterns, in order.")
    ],
    token_type: Annotated[
        Literal["uint8", "uint16", "uint32"] | None,
        typer.Option(help="By default, what the files' headers say, or else uint8."),
    ] = None,
    header: Annotated[
        int | None, typer.Option(min=0, metavar="BYTES", help="To skip in each file.")
    ] = None,
    vocab_size: Annotated[int | None, typer.Option(min=1, help="Each id must be below it.")] = None,
    splits: Annotated[
        str, typer.Option(help="Such as train=0.9,val=0.1 or train=train.bin,val=val.bin.")
    ] = "",
    seq_len: Annotated[int, typer.Option(min=1, max=1 << 20)] = 512,
    max_overlap: Annotated[
        float, typer.Option(min=0, max=1, help="The share of a split that an earlier may have.")
    ] = 0.01,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check the loader on the files, their ids and their splits' overlap. Exits with 1 if bad."""
    from shunter import apps

    apps.activate()
    from shunter.cli.datasets import CheckOptions, run

    options = CheckOptions(token_type or "", header, vocab_size, splits, seq_len, max_overlap)
    raise typer.Exit(run(paths, options, as_json=as_json))


@app.command()
def replay(
    trace: Annotated[
        typer.FileBinaryRead,
        typer.Argument(help="In the Standard Workload Format, plain or gzip. - is standard input."),
    ],
    policy: Annotated[
        Literal["strict", "backfill", "fcfs", "short_first"] | None,
        typer.Option(help="Without one, each in turn."),
    ] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="In place of the trace's own.")] = None,
    jobs: Annotated[
        typer.FileTextWrite | None,
        typer.Option(metavar="FILE", help="Write each job's start and forecasts there, as CSV."),
    ] = None,
    forecast_every: Annotated[
        int, typer.Option(min=1, metavar="N", help="Forecast for every Nth job that has to wait.")
    ] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Run a trace through the scheduler, and report its waits. Needs no server."""
    from shunter import apps

    apps.activate()
    from shunter.cli.replay import run

    run(trace, policy, cpus, as_json=as_json, jobs=jobs, forecast_every=forecast_every)


_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


@app.command(context_settings=_PASS_THROUGH)
def manage(context: typer.Context) -> None:
    """Run one of Django's commands, such as `changepassword admin`."""
    from django.core.management import execute_from_command_line

    from shunter import apps

    apps.activate()
    execute_from_command_line(["shunter manage", *context.args])


def main() -> None:
    # Garbage collection during the imports, and again at exit, is a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A locale may be ASCII.
    try:
        app(prog_name="shunter")
    except ShunterError as error:
        from shunter.cli.terminal import print_error

        print_error(error)
        sys.exit(error.exit_status)
