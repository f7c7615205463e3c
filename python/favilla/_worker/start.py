"""Starts the parent of the workers in the Python that the application asks for."""

import json
import os
import shutil
import sys

from favilla._rehearsal import own_effects

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

# The other Python may lack Favilla, and must not see the packages that are installed beside it.
_BOOTSTRAP = """\
import importlib.util, sys
sys.path[:] = filter(None, sys.path)
spec = importlib.util.spec_from_file_location("favilla", sys.argv[2])
sys.modules["favilla"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["favilla"])
from favilla._worker.parent import main
main(sys.argv[1])"""


def main(request: str) -> None:
    launch = json.loads(request)
    python, failure = launch["python"], None
    if launch["memory_cap"]:
        # Arrow's own allocator reserves a gigabyte at a time.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        if launch["archives"]:
            from favilla._worker import files

            files.unpack_on_executor(launch["archives"])
        if python and shutil.which(python) != sys.executable:
            init = os.path.join(_PACKAGE, "__init__.py")
            try:
                with own_effects:
                    os.execvp(python, [python, "-c", _BOOTSTRAP, request, init])
            except OSError as error:
                raise RuntimeError(f"cannot start {python}: {error.strerror}") from None
    except Exception as error:
        failure = error
    from favilla._worker import parent

    parent.main(request, failure)
