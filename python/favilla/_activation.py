"""Turns Favilla on, in this process and in the Python processes that it starts.

PySpark is patched when it is imported, so a process that never uses it pays almost nothing.
Every such process imports this module, which therefore imports little.
"""

import gc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

MISSING_CLIENT = (
    "Favilla needs the PySpark client, and {python} does not have it. "
    "Install it with: pip install 'favilla[client]'"
)

_SITE_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_site")


def activate() -> None:
    """Makes `SparkSession.builder` start Favilla instead of a JVM.

    Call it before or after importing `pyspark`, but before creating a session. Python processes
    started afterwards have Favilla active too. A second call does nothing.
    """
    require_client()
    activate_in_children()
    patch_on_import()


def require_client() -> None:
    if "pyspark" not in sys.modules and _find_pyspark() is None:
        raise ModuleNotFoundError(MISSING_CLIENT.format(python=sys.executable), name="pyspark")


def activate_in_children() -> None:
    """Puts our `sitecustomize` first on the path of every Python started from here."""
    inherited = os.environ.get("PYTHONPATH")
    folders = inherited.split(os.pathsep) if inherited else []
    others = (folder for folder in folders if folder != _SITE_FOLDER)
    os.environ["PYTHONPATH"] = os.pathsep.join([_SITE_FOLDER, *others])


def patch_on_import() -> None:
    from favilla import _delta

    _delta.install()
    if "pyspark" in sys.modules:
        _patch()
    elif _PatchingFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PatchingFinder)


def _patch() -> None:
    from favilla import _pyspark

    _pyspark.install()


def _find_pyspark() -> ModuleSpec | None:
    finders = [f for f in sys.meta_path if f is not _PatchingFinder and hasattr(f, "find_spec")]
    spec = next(filter(None, (finder.find_spec("pyspark", None) for finder in finders)), None)
    # A bare folder named pyspark, left by an uninstall, is found too but has no origin.
    return spec if spec and spec.origin else None


class CollectorPause:
    """For large imports, which make many objects and no garbage."""

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if not self._was_enabled:
            return
        # This pair moves the new objects to the oldest generation without visiting them.
        if gc.get_freeze_count() == 0:
            gc.freeze()
            gc.unfreeze()
        gc.enable()


class _PatchingFinder:
    """Finds `pyspark` where Python would, and patches it once its code has run."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = _find_pyspark() if name == "pyspark" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            with CollectorPause():
                # The loader of a zip file serves other modules too.
                if module.__name__ != "pyspark":
                    return execute(module)
                # Without this package, full `pyspark` loads as the small client does.
                sys.modules["pyspark.core"] = None  # type: ignore[assignment]
                execute(module)
                _patch()

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec
