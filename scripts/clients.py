"""Runs the Python tests once with each of the older clients. Other arguments go to pytest."""

import argparse
import subprocess
import sys

from scripts import venvs


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.clients", description=__doc__)
    parser.add_argument("--client", action="append", choices=venvs.CLIENTS, help="only this one")
    args, arguments = parser.parse_known_args()
    if not any(argument.startswith("tests") for argument in arguments):
        arguments.append("tests/python")
    failed = []
    for client in args.client or ["4.0", "4.1", "4.2"]:
        print(f"Client {client}", flush=True)
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        if subprocess.run(command, env=venvs.with_client(client)).returncode:
            failed.append(client)
    print(f"Failed with {', '.join(failed)}" if failed else "Passed with every client")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
