"""`pytest --favilla` runs a PySpark test suite on Favilla."""

import pytest

import favilla


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--favilla", action="store_true", help="run PySpark on Favilla, with no JVM")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs before any conftest.py, which may create a session as it is imported."""
    if early_config.known_args_namespace.favilla:
        try:
            favilla.activate()
        except ModuleNotFoundError as error:
            raise pytest.UsageError(str(error)) from None
