"""`favilla sql`."""

import os
import pty

import pytest

from favilla._statements import split_statements


@pytest.mark.parametrize(
    ("text", "statements", "rest"),
    [
        ("a; b ;; c", ["a", "b"], "c"),
        ("a ';' \";\" `;`; -- b;", ["a ';' \";\" `;`"], ""),
        (r"a '\';'; b r'\';", [r"a '\';'", r"b r'\'"], ""),
        ("a /* ; /* ; */ ; */ b; /* only */;", ["a /* ; /* ; */ ; */ b"], ""),
        ("a -- it's;\n; b 'open;\n", ["a -- it's;"], "b 'open;\n"),
        ("a; /* open;", ["a"], "/* open;"),
    ],
)
def test_only_a_bare_semicolon_ends_a_statement(text, statements, rest):
    assert split_statements(text) == (statements, rest)


def test_statements_from_an_argument_a_file_or_a_pipe(favilla):
    text = """-- two statements
        CREATE TEMP VIEW v AS SELECT id FROM range(2);
        SELECT id, NULL AS id, id > 0, ';' FROM v ORDER BY 1 DESC"""
    expected = ["1\tNULL\ttrue\t;", "0\tNULL\tfalse\t;"]
    assert favilla.lines("sql", "-e", text) == expected
    assert favilla.lines("sql", "-f", favilla.write("q.sql", text)) == expected
    assert favilla.lines("sql", stdin=text) == expected


def test_a_header_on_request(favilla):
    flags = ["--conf", "spark.sql.cli.print.header=true"]
    assert favilla.lines("sql", *flags, "-e", "SELECT 1 AS a") == ["a", "1"]


def test_the_first_error_ends_a_batch(favilla):
    result = favilla.run("sql", "-e", "SELECT 1; SELECT absent; SELECT 2")
    assert (result.returncode, result.stdout) == (1, "1\n")
    assert result.stderr.splitlines()[1].startswith("[UNRESOLVED_COLUMN")


def test_the_prompt_goes_on_after_an_error(favilla):
    keyboard, terminal = pty.openpty()
    process = favilla.start("sql", stdin=terminal)
    os.write(keyboard, b"SELECT absent;\nSELECT 42\nAS answer;\nquit;\n")
    stdout, stderr = process.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0
    assert "UNRESOLVED_COLUMN" in stderr
    assert "|answer|" in stdout and "|42    |" in stdout
