"""The examples run as their headers say, and print what Spark prints."""

import subprocess
import sys

from scripts.venvs import ROOT

EXAMPLES = ROOT / "examples"


def output(folder, *command):
    return subprocess.check_output(command, cwd=folder, text=True, timeout=600)


def test_pipeline_prints_sparks_output(favilla_binary, tmp_path):
    printed = output(tmp_path, favilla_binary, "submit", EXAMPLES / "shop_pipeline.py")
    assert printed == (EXAMPLES / "shop_pipeline.expected").read_text()


def test_unit_tests_pass(tmp_path):
    assert "2 passed" in output(tmp_path, sys.executable, "-m", "pytest", "--favilla", EXAMPLES)


def test_sql_file_runs(favilla_binary, tmp_path):
    printed = output(tmp_path, favilla_binary, "sql", "-f", EXAMPLES / "weekly_visits.sql")
    assert "2 all 2503 499" in " ".join(printed.replace("|", " ").split())
