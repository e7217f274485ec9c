import os
from pathlib import Path

from tests.support.service import clean_environment


def set_up_django(home: Path, **variables: str) -> None:
    """As a worker does. Django reads its data folder once, so this needs a process of its own."""
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    os.environ.update(variables, SHUNTER_HOME=str(home))
    from shunter.cli import roles

    roles.load(views=False)
