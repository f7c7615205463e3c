"""Everything that depends on the internals of the PySpark client, versions 4.0 to 4.3.

`classic` is patched in as `pyspark` is imported. The other modules import the Connect client,
which is slow to load, so they wait for the first session and load while the engine starts.
"""

import functools

import pyspark

from favilla import _rehearsal
from favilla._pyspark import classic


@functools.cache
def install() -> None:
    if not pyspark.__version__.startswith("4."):
        raise ImportError(
            f"PySpark {pyspark.__version__} is unsupported: Favilla needs a client from 4.0 to "
            "4.3. Uninstall it, then run: pip install 'favilla[client]'"
        )
    classic.install()
    _rehearsal.guard_client()
