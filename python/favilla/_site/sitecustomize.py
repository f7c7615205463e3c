"""Activates Favilla as Python starts, then runs the `sitecustomize` that this one hides.

Any interpreter that a job starts will find this file, so it keeps to syntax that all of them
parse, and loads Favilla from beside itself, since that interpreter may not have it installed.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_FOLDER)
sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]

if sys.version_info >= (3, 10):  # noqa: UP036
    import importlib.util

    _spec = importlib.util.spec_from_file_location("favilla", os.path.join(_PACKAGE, "__init__.py"))
    assert _spec and _spec.loader
    sys.modules["favilla"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["favilla"])

    from favilla import _activation, _settings

    _activation.patch_on_import()
    if _settings.VARIABLE in os.environ:
        from favilla import _files

        _files.add_python_files(_settings.from_launcher())
    if "FAVILLA_REHEARSAL" in os.environ:
        from favilla import _rehearsal

        _rehearsal.guard()

_this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _this_module
