"""Makes the Django apps importable.

Names such as `core` and `config` would clash with other packages at the top of site-packages, so
the wheel keeps them in `shunter/_apps`, and only the server's commands look there.
"""

import os
import sys
from pathlib import Path


def add_to_path() -> None:
    """Make the apps' pure modules importable. No variable is set, so none can reach a job."""
    package = Path(__file__).parent
    packed = package / "_apps"
    folder = str(packed if packed.is_dir() else package.parent)
    if folder not in sys.path[:1]:
        sys.path.insert(0, folder)


def activate() -> None:
    add_to_path()
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    # NumPy would start a thread for each core in each of the server's processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
