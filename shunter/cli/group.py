"""Loads a client command only when it is called, so that `shunter step` starts quickly."""

from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from shunter import apps

MODULES = {
    "submit": "submit",
    "queue": "queue",
    "why": "why",
    "logs": "logs",
    "events": "events",
    "usage": "usage",
    "profile": "profile",
    "change": "change",
    "cancel": "control",
    "hold": "control",
    "release": "control",
    "requeue": "control",
    "signal": "control",
    "resubmit": "rerunning",
    "wait": "rerunning",
    "lease": "lease",
    "nodes": "nodes",
    "drain": "nodes",
    "resume": "nodes",
    "maintenance": "maintenance",
    "shell": "interactive",
    "attach": "interactive",
    "forward": "forward",
    "login": "login",
    "logout": "login",
    "users": "users",
}
LEASE_STEPS = {"acquire": "lease"} | dict.fromkeys(
    ("renew", "release", "broken", "ready"), "lease_steps"
)
TAKE_A_COMMAND_LINE = ("submit", "lease", "shell")


class LazyCommandGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*MODULES, *self.commands]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            # For a typing mistake all are loaded, so that the nearest can be suggested.
            for name in [cmd_name] if cmd_name in MODULES else MODULES:
                self.add_command(_load(name, MODULES[name]))
        return self.commands.get(cmd_name)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """`lease` takes a command line, so it cannot be a group of its own."""
        match args:
            case ["lease", step, *rest] if step in LEASE_STEPS:
                return f"lease {step}", _load(step, LEASE_STEPS[step]), rest
        return super().resolve_command(ctx, args)


def _load(name: str, module: str) -> Any:
    apps.add_to_path()
    function = getattr(import_module(f"shunter.cli.jobs.{module}"), name)
    if isinstance(function, typer.Typer):
        return typer.main.get_command(function)
    single = typer.Typer(add_completion=False)
    settings = {"allow_interspersed_args": name not in TAKE_A_COMMAND_LINE}
    single.command(context_settings=settings)(function)
    return typer.main.get_command(single)
