"""Makes the development environment use this checkout's Python package and a given binary.

Installing the package would build the engine in release mode, so this lays out the same files.
"""

import shutil
import sys
from pathlib import Path

import tomllib

from scripts import venvs

_TOOLS = ["pytest==9.2.0", "ruff==0.17.8", "mypy==2.5.0"]
# An independent reader and writer of Avro, with its codecs.
_TOOLS += ["fastavro==1.16.0", "cramjam==2.15.1", "backports.zstd==1.9.0; python_version < '3.14'"]
# An independent implementation of Delta.
_TOOLS += ["deltalake==1.8.0"]
# The S3 server of tests/stores.
_TOOLS += ["moto[s3]==5.2.5", "flask==3.1.3", "flask-cors==6.1.0"]
# The messages that the tests of monitoring receive.
_TOOLS += ["opentelemetry-proto==1.46.2"]
# Drives the browser of tests/browser.
_TOOLS += ["playwright==1.66.1"]


def main() -> None:
    folder, binary = map(Path, sys.argv[1:])
    project = tomllib.loads((venvs.ROOT / "pyproject.toml").read_text())["project"]
    scripts = venvs.create(folder, [*project["dependencies"], *venvs.CLIENT, *_TOOLS])

    site_packages = next(folder.glob("lib/python*/site-packages"))
    (site_packages / "favilla.pth").write_text(f"{venvs.ROOT / 'python'}\n")

    version = tomllib.loads((venvs.ROOT / "Cargo.toml").read_text())["workspace"]["package"][
        "version"
    ]
    metadata = site_packages / "favilla.dist-info"
    metadata.mkdir(exist_ok=True)
    (metadata / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: favilla\nVersion: {version}\n"
    )
    with (metadata / "entry_points.txt").open("w") as file:
        for group, entries in project.get("entry-points", {}).items():
            print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)

    # Not a symbolic link: the binary looks for Python beside its real path.
    installed = scripts / "favilla"
    installed.unlink(missing_ok=True)
    try:
        installed.hardlink_to(binary)
    except OSError:
        shutil.copy2(binary, installed)


if __name__ == "__main__":
    main()
