"""Rules about the source as a whole, for faults that show only on another Django or SQLite."""

import ast
import importlib
import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
APPS = ("config", "core", "datasets", "profiling", "scheduler", "topology", "shunter/cli")
APPS += ("accounts", "notifications")
DOCUMENTED = {"_meta", "_state", "_default_manager", "_asdict", "_fields", "_make", "_replace"}
UNDOCUMENTED = {"run_on_commit", "quote_value", "fields_cache", "in_atomic_block"}


@cache
def sources():
    files = (file for app in APPS for file in sorted((ROOT / app).rglob("*.py")))
    return {str(file.relative_to(ROOT)): ast.parse(file.read_text()) for file in files}


@cache
def our_own_names():
    """Return the name of every method, class variable and attribute that our source defines."""
    names = set()
    for node in (each for tree in sources().values() for each in ast.walk(tree)):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
            ):
                names.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                names.add(name)
    return names


def uses_private_api(node):
    match node:
        case ast.Attribute(value=ast.Attribute(attr="_state"), attr=name):
            return name not in ("adding", "db")
        case ast.Attribute(value=ast.Attribute(attr="query"), attr=name):
            return name in ("where", "order_by", "group_by", "annotations", "select")
        case ast.Attribute(value=ast.Name(id="os" | "sys")):
            return False
        case ast.Attribute(attr=name) if re.match("_[a-z]", name):
            return name not in DOCUMENTED and name not in our_own_names()
        case ast.Attribute(attr=name):
            return name in UNDOCUMENTED
    return False


def runs_raw_sql(node):
    match node:
        case ast.Call(func=ast.Attribute(attr="cursor" | "raw" | "extra") | ast.Name(id="RawSQL")):
            return True
    return False


def needs_a_later_sqlite(node):
    """RETURNING and DROP COLUMN came in 3.35, STRICT in 3.37, and the rest in 3.38 and 3.39."""
    newer = r"RETURNING (?![a-z])|DROP COLUMN|\) STRICT|->>|unixepoch\(|(RIGHT|FULL) JOIN"
    return isinstance(node, ast.Constant) and bool(re.search(newer, str(node.value)))


def uses_what_bulk_create_returns(node):
    """On SQLite 3.34, those instances have no primary keys. `core.sql` gives them theirs."""
    return not isinstance(node, ast.Expr) and any(
        isinstance(child, ast.Call) and getattr(child.func, "attr", "") == "bulk_create"
        for child in ast.iter_child_nodes(node)
    )


RULES = {
    uses_private_api: "job._state.fields_cache; rows.query.where; field._args; db.run_on_commit",
    runs_raw_sql: "connection.cursor(); Job.objects.raw(text); RawSQL(text, [])",
    needs_a_later_sqlite: "f'VALUES {rows} RETURNING {key}'; 'ALTER TABLE t DROP COLUMN c'",
    uses_what_bulk_create_returns: "saved = rows.bulk_create(new); list(rows.bulk_create(new))",
}
EXEMPT = {runs_raw_sql: ("core/sql/", "profiling/stores/")}
"""The sample store is a database of its own."""


@pytest.mark.parametrize("rule", RULES)
def test_no_source_file_breaks_the_rule(rule):
    assert [
        f"{path}:{getattr(node, 'lineno', '')}"
        for path, tree in sources().items()
        if not path.startswith(EXEMPT.get(rule, ()))
        for node in ast.walk(tree)
        if rule(node)
    ] == []


@pytest.mark.parametrize("rule", RULES)
def test_the_rule_catches_each_of_its_examples(rule):
    for example in ast.parse(RULES[rule]).body:
        assert any(map(rule, ast.walk(example))), ast.unparse(example)


def test_no_class_overrides_a_private_method_of_django_or_rest_framework():
    overrides = []
    for path, tree in sources().items():
        for node in (each for each in tree.body if isinstance(each, ast.ClassDef) and each.bases):
            names = {each.name for each in node.body if isinstance(each, ast.FunctionDef)}
            if private := {name for name in names if re.match("_[a-z]", name)}:
                module = importlib.import_module(path.removesuffix(".py").replace("/", "."))
                overrides += [
                    f"{path}: {node.name}.{name}"
                    for base in getattr(module, node.name).__mro__
                    if base.__module__.startswith(("django", "rest_framework"))
                    for name in private & vars(base).keys()
                ]
    assert overrides == []
