"""Journals of format 1, byte for byte as earlier releases left them, must keep opening."""

import pytest

ID = "_favilla_journal/_3f0c1e9a-5b1d-4c57-9a43-0d6f2f7f5e11"
BEGIN = {f"{ID}.begin": '{"version":1,"replaces":true,"created_folders":0}'}
ABORT = {f"{ID}.outcome": '{"version":1,"outcome":"abort"}'}
COMMIT = {
    f"{ID}.outcome": '{"version":1,"outcome":"commit","add":["k=2/a","k=2/b"],'
    '"remove":["k=1/old"],"prune":["k=1"],"mark_success":true}'
}
OLD = {"k=1/old": "old"}
STAGED = {f"{ID}/k=2/a": "a", f"{ID}/k=2/b": "b"}
NEW = {"k=2/a": "a", "k=2/b": "b"}

CRASHES = {
    "while an entry was written": ({**OLD, f"{ID}.begin#1": '{"vers'}, OLD),
    "before the commit": (OLD | BEGIN | STAGED, OLD),
    "during an undo": (OLD | BEGIN | ABORT | STAGED, OLD),
    "at the commit": (OLD | BEGIN | COMMIT | STAGED, NEW),
    "between two moves": (OLD | BEGIN | COMMIT | {"k=2/a": "a", f"{ID}/k=2/b": "b"}, NEW),
    "at the last step": (NEW | COMMIT, NEW),
}


@pytest.mark.parametrize("moment", CRASHES)
def test_an_old_journal_is_read_and_then_cleared(spark, tmp_path, moment):
    left, expected = CRASHES[moment]
    for name, content in left.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    rows = spark.read.text(str(tmp_path)).collect()
    assert sorted(row.value for row in rows) == sorted(expected.values())
    spark.range(1).write.parquet(str(tmp_path), "ignore")
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files - {"_SUCCESS"} == expected.keys()
    assert not (tmp_path / "_favilla_journal").exists()
