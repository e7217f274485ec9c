"""Prints, as JSON, the public interface of the Shunter that this Python imports.

It runs as a script under the release and under today's code, so it uses only what both have.
"""

import dataclasses
import enum
import inspect
import json
import os
import re
import typing
from importlib import import_module
from unittest import mock

import django
import typer
from django.apps import apps
from django.conf import settings
from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver

import shunter.apps

REQUIRED = "(required)"  # As in comparison.py, which the release's Python cannot import.
PLAIN = (bool, int, float, str, type(None))
OUR_APPS = ("accounts", "notifications", "core", "datasets", "profiling", "scheduler", "topology")


def describe_signature(function):
    described, required = {}, []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            described[each.kind.description] = {}
            continue
        facts = described[position if each.kind is each.POSITIONAL_ONLY else each.name] = {}
        if each.kind is not each.KEYWORD_ONLY:
            facts["position"] = position
        if each.default is each.empty:
            required.append(each.name)
        elif isinstance(each.default, PLAIN):
            facts["default"] = repr(each.default)
    return described | {REQUIRED: required}


def describe_class(cls):
    if issubclass(cls, enum.Enum):
        return {member.name: member.value for member in cls}
    if typing.is_typeddict(cls):
        return dict.fromkeys(cls.__annotations__, "key")
    described = {
        name: describe_signature(value) if inspect.isfunction(value) else {}
        for name, value in inspect.getmembers(cls)
        if not name.startswith("_")
    }
    fields = getattr(cls, "_fields", [])
    if dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls)]
    described["(fields)"] = {name: position for position, name in enumerate(fields)}
    if issubclass(cls, Exception):
        described["(bases)"] = {base.__name__: {} for base in cls.__mro__}
        described["exit_status"] = getattr(cls, "exit_status", None)
    if fields or inspect.isfunction(cls.__init__):
        described["(constructor)"] = describe_signature(cls)
    return described


def describe_module(name):
    """Its `__all__`, or else the classes and functions that it has from Shunter."""
    module = import_module(name)
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", "").startswith("shunter") and not name.startswith("_")
    ]
    return {name: describe_value(getattr(module, name)) for name in names}


def describe_value(value):
    if inspect.isclass(value):
        return describe_class(value)
    if inspect.isfunction(value):
        return describe_signature(value)
    return {"type": type(value).__name__}


def describe_command(command):
    described, required, context = {}, [], typer.Context(command)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = {"values": each.nargs, "repeats": each.multiple}
        facts["is_flag"] = getattr(each, "is_flag", False)
        if "|" in (kind := each.display_type(context)):
            facts["choices"] = {choice: {} for choice in re.findall(r"[\w-]+", kind)}
        if each.envvar:
            facts["variable"] = each.envvar
        if each.default is not None and isinstance(each.default, PLAIN):
            facts["default"] = each.default
        names = [*each.opts, *each.secondary_opts]
        if each in arguments:
            names = [f"argument {arguments.index(each)}"]
        described |= dict.fromkeys(names, facts)
        required += names if each.required else []
    if hasattr(command, "list_commands"):
        for name in command.list_commands(context):
            described[name] = describe_command(command.get_command(context, name))
    return described | {REQUIRED: required}


def describe_management_commands():
    def flags(app, name):
        usage = load_command_class(app, name).create_parser("manage", name).format_usage()
        return {flag: {} for flag in re.findall(r"--[\w-]+", usage)}

    return {name: flags(app, name) for name, app in get_commands().items() if app in OUR_APPS}


def describe_urls(patterns, prefix=""):
    """Each URL, with * for a parameter.

    The API's are compared through its OpenAPI document. Those that Django's admin makes for each
    of our models are left out, since they follow the models' names.
    """
    urls = {}
    for each in patterns:
        route = re.sub(r"\(\?P<\w+>.*?\)+|<[\w:]+>", "*", str(each.pattern)).strip("^$")
        if isinstance(each, URLResolver):
            urls |= describe_urls(each.url_patterns, prefix + route)
        elif not (prefix + route).startswith(("api/v1/", *(f"admin/{app}/" for app in OUR_APPS))):
            urls[prefix + route] = {}
    return urls


def set_up_django():
    """Returns the names of the environment variables that it read."""
    shunter.apps.activate()
    environ = type(os.environ)
    with mock.patch.object(
        environ, "__getitem__", autospec=True, side_effect=environ.__getitem__
    ) as read:
        django.setup()
    return sorted({call.args[1] for call in read.call_args_list})


def describe():
    variables = set_up_django()
    generator = import_module("drf_spectacular.generators").SchemaGenerator()
    modules = ["shunter", "shunter.apps", "shunter.client.shapes", "shunter.errors"]
    numbers = {name: getattr(settings, name, None) for name in variables}
    return {
        "files": [
            import_module(name).__file__
            for name in ("shunter", "bytewindows", *filter(apps.is_installed, OUR_APPS))
        ],
        "modules": {n: describe_module(n) for n in [*modules, "bytewindows", "scheduler.engine"]},
        "commands": describe_command(typer.main.get_command(import_module("shunter.cli").app)),
        "management commands": describe_management_commands(),
        "pages": describe_urls(get_resolver().url_patterns),
        "openapi": generator.get_schema(public=True),
        "variables": variables,
        "defaults": {name: n for name, n in numbers.items() if isinstance(n, int)},
    }


if __name__ == "__main__":
    print(json.dumps(describe(), default=str))
