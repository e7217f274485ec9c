"""In Shunter's wheel this is `bytewindows.py`, and stands for the copy in `shunter/_apps`.

Python prefers a package to a module, so bytewindows' own distribution wins where both are
installed. They share no file, so either can be removed without harm to the other.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_source = Path(__file__).parent / "shunter" / "_apps" / "bytewindows" / "__init__.py"
_spec = spec_from_file_location(__name__, _source)
assert _spec and _spec.loader  # noqa: PT018
sys.modules[__name__] = _package = module_from_spec(_spec)
_spec.loader.exec_module(_package)
