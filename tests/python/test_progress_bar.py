"""The progress bar's drawing."""

from types import SimpleNamespace

from favilla._progress import ProgressBar


def test_the_bar_fills_and_then_erases_itself(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "32")
    bar, stages = ProgressBar(), [SimpleNamespace(num_tasks=4, num_completed_tasks=1)]
    bar(stages, inflight_tasks=2, operation_id=None, done=False)
    bar(stages, inflight_tasks=0, operation_id=None, done=True)
    assert capsys.readouterr().err == "\r\x1b[K[==      ] 1/4 tasks, 2 running\r\x1b[K"


def test_a_quick_query_draws_nothing(capsys):
    ProgressBar()([], inflight_tasks=0, operation_id=None, done=True)
    assert capsys.readouterr().err == ""
