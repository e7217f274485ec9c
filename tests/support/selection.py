"""A pytest plugin that divides the tests between `make test` and `make test-all`.

`make test` needs only Python, make and a compiler. It leaves out each test that is marked `full`:
one that needs another program, such as PostgreSQL, Slurm or Chromium, or that takes very long.
A test can carry the marker itself. It gets it here by its path, by a parameter, by a helper that it
calls, or by a `skipif` that holds, since it then needs something that this run lacks. If these
rules miss one, it fails as soon as it looks for a program.
"""

import pytest

from tests.support import servers

FULL_PATHS = (
    "tests/bad_input/test_limits.py",
    "tests/bad_input/test_routes.py",
    "tests/bad_input/test_schema.py",
    "tests/deploy/",
    "tests/drills/test_short_runs.py",
    "tests/e2e/test_client.py",
    "tests/e2e/test_commands.py",
    "tests/release/",
    "tests/scheduler/slurm/test_privacy.py",
    "tests/scheduler/test_migrations.py",
    "tests/scheduler/test_random_histories.py",
    "tests/slurm_scripts/",
    "tests/topology/test_pages.py",
)
POSTGRES_ONLY_PATHS = (
    "tests/scheduler/slurm/test_handover.py",
    "tests/scheduler/slurm/test_live_",
    "tests/scheduler/slurm/test_privacy.py",
    "tests/scheduler/test_migrations.py",  # tests/release migrates SQLite too.
    "tests/topology/test_pages.py",
)
"""These are slow, so `make test-all` runs them only on the stricter database."""
FULL_PARAMETERS = ("cluster", "influxdb", "postgres")
SERVER_HELPERS = {
    *("InfluxDB", "Kubernetes", "PostgreSQL", "Redis", "Slurm"),
    *("chromium", "postgres", "program", "redis"),
}


@pytest.hookimpl(tryfirst=True)  # Before -m reads the markers.
def pytest_collection_modifyitems(items):
    for item in items:
        if (
            item.nodeid.startswith(FULL_PATHS)
            or _has_full_parameter(item)
            or _calls_helper(item)
            or any(skip.args[0] for skip in item.iter_markers("skipif"))
        ):
            item.add_marker("full")
        if item.nodeid.startswith(POSTGRES_ONLY_PATHS) and item.get_closest_marker("django_db"):
            item.add_marker("postgres_only")


@pytest.hookimpl(tryfirst=True)  # Before any fixture is set up.
def pytest_runtest_setup(item):
    servers.in_quick_test = item.get_closest_marker("full") is None


def _has_full_parameter(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(isinstance(value, str) and value in FULL_PARAMETERS for value in values)


def _calls_helper(item):
    """Whether the test or one of its fixtures names one of SERVER_HELPERS."""
    # pytest has no public way to a test's fixtures before it runs.
    fixtures = [found[-1].func for found in item._fixtureinfo.name2fixturedefs.values()]
    return any(SERVER_HELPERS & set(each.__code__.co_names) for each in [item.function, *fixtures])
