"""`favilla run`, `favilla.activate()`, `pytest --favilla` and `favilla shell`."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

import favilla as package

IMPORT = "from pyspark.sql import SparkSession"
COUNT = "print(SparkSession.builder.getOrCreate().range(3).count())"
ACTIVATE = "import favilla; favilla.activate(); favilla.activate()"


def test_run_takes_pythons_own_arguments(favilla):
    favilla.write("module.py", f"{IMPORT}; {COUNT}; import sys; print(sys.argv[1:])")
    assert favilla.lines("run", "-u", "-m", "module", "--help") == ["3", "['--help']"]
    assert favilla.lines("run", "-c", f"{IMPORT}; {COUNT}") == ["3"]
    assert favilla.lines("run", "-", stdin=f"{IMPORT}; {COUNT}") == ["3"]


def test_run_imports_nothing_heavy_and_keeps_the_users_sitecustomize(favilla):
    favilla.write("site/sitecustomize.py", "MARK = 'mine'")
    favilla.write("json.py", "raise SystemExit('shadowed')")
    folders = [str(favilla.folder / "site"), favilla.env.get("PYTHONPATH")]
    favilla.env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    code = "import sys, sitecustomize; print(sitecustomize.MARK, 'pyspark' in sys.modules)"
    assert favilla.lines("run", "-c", code) == ["mine False"]


def test_a_traceback_shows_only_the_users_code(favilla):
    traceback = favilla.failure("run", favilla.write("job.py", "1 / 0"))
    assert traceback.count("File ") == 1


def test_child_processes_have_favilla_too(favilla):
    favilla.check(f"""
        import subprocess, sys
        assert subprocess.check_output([sys.executable, "-c", "{IMPORT}; {COUNT}"]) == b"3\\n"
        assert spark.range(2).count() == 2
    """)


@pytest.mark.parametrize("steps", [(ACTIVATE, IMPORT), (IMPORT, ACTIVATE)])
def test_activate_works_before_or_after_the_import(favilla, steps):
    favilla.env["PYSPARK_SUBMIT_ARGS"] = "--master 'local[3]' pyspark-shell"
    master = "print(SparkSession.active().sparkContext.master)"
    script = favilla.write("job.py", "\n".join([*steps, COUNT, master]))
    assert favilla.lines(script, program=sys.executable) == ["3", "local[3]"]


def test_importing_favilla_patches_nothing(favilla):
    code = f"import favilla; {IMPORT}; print(SparkSession.Builder.getOrCreate.__module__)"
    assert favilla.lines("-c", code, program=sys.executable) == ["pyspark.sql.session"]


def test_a_missing_client_is_explained(favilla):
    favilla.env["PYTHONPATH"] = str(Path(package.__file__).parent.parent)
    code = "import sys; sys.path = [p for p in sys.path if 'site-packages' not in p]"
    code = f"import favilla; {code}; favilla.activate()"
    assert "favilla[client]" in favilla.failure("-S", "-c", code, program=sys.executable)


def test_pytest_flag_activates_before_conftest(favilla):
    favilla.write("conftest.py", f"{IMPORT}\nSparkSession.builder.master('local').getOrCreate()")
    test = "def test_master():\n    assert SparkSession.active().sparkContext.master == 'local'"
    favilla.write("test_job.py", f"{IMPORT}\n{test}")
    flags = ["-m", "pytest", "-q", "-p", "favilla.pytest_plugin", "--favilla"]
    assert "1 passed" in favilla.lines(*flags, program=sys.executable)[-1]


def test_shell_survives_ctrl_c(favilla):
    shell = favilla.start("shell", "--master", "local[1]")
    assert "local[1]" in shell.stdout.readline()
    shell.stdin.write("print('go', flush=True); spark.range(10**14).where('id < 0 - id').count()\n")
    shell.stdin.flush()
    assert shell.stdout.readline() == "go\n"
    time.sleep(0.5)
    os.killpg(shell.pid, signal.SIGINT)  # A terminal signals the whole group.
    stdout, stderr = shell.communicate("print(sc.appName, spark.range(5).count())\n", timeout=20)
    assert "KeyboardInterrupt" in stderr
    assert stdout == "PySparkShell 5\n"
