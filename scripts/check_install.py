"""Installs Favilla as users do, outside the checkout, and runs the demo with each kind of client.

Covers the given wheel and the last commit through a git URL.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import venvs

_DEMO = venvs.ROOT / "examples" / "shop_pipeline.py"


def main() -> None:
    wheel = Path(sys.argv[1]).resolve()
    for source in (wheel.as_uri(), f"git+{venvs.ROOT.as_uri()}"):
        with tempfile.TemporaryDirectory() as scratch:
            _check(Path(scratch), source)


def _check(scratch: Path, source: str) -> None:
    # Plain `pyspark` comes first, while only Favilla's own requirements are there to serve it.
    requirements = [source, f"pyspark=={venvs.SPARK_VERSION}"]
    scripts = venvs.create(scratch / "venv", requirements)
    _run_demo(scratch, scripts, f"{source} with pyspark")

    # Swapping the client in place saves a second build of the engine.
    subprocess.run([scripts / "python", "-m", "pip", "uninstall", "-qy", "pyspark"], check=True)
    venvs.create(scratch / "venv", ["favilla[client]"])
    _run_demo(scratch, scripts, f"{source} with pyspark-client")


def _run_demo(scratch: Path, scripts: Path, label: str) -> None:
    command = [str(scripts / "favilla"), "submit", str(shutil.copy(_DEMO, scratch))]
    # With only the environment on PATH, neither Java nor the checkout can help.
    environment = {"PATH": str(scripts), "HOME": str(scratch)}
    output = subprocess.check_output(command, cwd=scratch, env=environment, text=True)
    if output != _DEMO.with_suffix(".expected").read_text():
        sys.exit(f"{label}: the demo's output is not Spark's:\n{output}")
    print(f"{label}: passed")


if __name__ == "__main__":
    main()
