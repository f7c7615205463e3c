"""The cache folder, and the virtual environments in it that hold the engines we compare with."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(
    os.environ.get("FAVILLA_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "favilla"
)

SPARK_VERSION = "4.3.0"
CLIENT = [f"pyspark-client=={SPARK_VERSION}", "pandas<3"]
_DUCKDB_VERSION = "1.5.5"

REQUIREMENTS = {
    "client": CLIENT,
    "spark": [f"pyspark[connect]=={SPARK_VERSION}", "pandas<3"],
    # This Sail refuses sessions when a newer client is installed.
    "sail": ["pysail==0.7.2", "pyspark-client==4.2.0", "pandas<3"],
    "duckdb": [
        f"duckdb=={_DUCKDB_VERSION}",
        f"duckdb-extension-avro=={_DUCKDB_VERSION}",
        f"duckdb-extension-delta=={_DUCKDB_VERSION}",
        f"duckdb-extension-tpch=={_DUCKDB_VERSION}",
        f"duckdb-extension-tpcds=={_DUCKDB_VERSION}",
    ],
    "polars": ["polars==2.2.0"],
    "tpcgen": ["tpcgen-cli==4.0.0"],
    "maturin": ["maturin<2"],
}


# The other clients that Favilla supports. Each is laid over an environment through PYTHONPATH.
CLIENTS = {
    "4.0": ["pyspark-client==4.0.*"],
    "4.1": ["pyspark-client==4.1.*"],
    "4.2": ["pyspark-client==4.2.*"],
    "full": [f"pyspark=={SPARK_VERSION}", "py4j"],
}


def create(folder: Path, requirements: list[str]) -> Path:
    """Makes `folder` a virtual environment that holds `requirements`; returns its `bin`."""
    scripts = folder / "bin"
    stamp, wanted = folder / "requirements.txt", "\n".join(requirements)
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {' '.join(requirements)} into {folder}", file=sys.stderr)
        python = scripts / "python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        subprocess.run([python, "-m", "ensurepip"], check=True, stdout=subprocess.DEVNULL)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([python, *install, *requirements], check=True)
        stamp.write_text(wanted)
    return scripts


def ensure(name: str) -> Path:
    """The `bin` folder of the cached environment `name`, which is installed on first use."""
    return create(CACHE / "venvs" / name, REQUIREMENTS[name])


def with_client(name: str | None) -> dict[str, str]:
    """The variables of a process that uses one of `CLIENTS`, or with None its own client."""
    if name is None:
        return dict(os.environ)
    folder = CACHE / "clients" / name
    if not (folder / "pyspark").exists():
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "-U", f"--target={folder}"]
        subprocess.run([sys.executable, *install, *CLIENTS[name]], check=True)
    path = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
