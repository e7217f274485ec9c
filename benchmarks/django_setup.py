import logging
import os
from pathlib import Path

from tests.support.service import clean_environment


def set_up_django(home: Path, **variables: str) -> None:
    """Sets Django up as a Celery worker does.

    Call it in a process of its own, since Django reads its settings only once.
    """
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    os.environ.update(variables, SHUNTER_HOME=str(home))
    from shunter.cli import roles

    roles.load(views=False)
    # Each job's moves are logged. They would bury the figures, but their cost should count.
    [terminal], file = logging.root.handlers, logging.FileHandler(home / "benchmark.log")
    terminal.setLevel(logging.WARNING)
    file.setFormatter(terminal.formatter)
    logging.root.addHandler(file)
