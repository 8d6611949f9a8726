import pytest

from riskdiff import progress
from riskdiff.progress import Progress, hidden, tracked


@pytest.fixture
def work(monkeypatch):
    """Pass so many seconds of the clock that progress reads."""
    passed = []
    monkeypatch.setattr(progress, "monotonic", lambda: sum(passed))
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return passed.append


def test_a_log_gets_a_line_for_each_tenth_with_the_time_left(work, capsys):
    for _ in tracked(range(1000), "Sampling", "row"):
        work(0.5)
    printed = capsys.readouterr()
    lines = printed.err.splitlines()
    assert lines[0] == "Sampling: Row 100 of 1000, 07:30 left"
    assert lines[-1] == "Sampling: Row 1000 of 1000, took 08:20"
    assert len(lines) == 10
    assert not printed.out


def test_a_very_long_phase_gives_its_time_after_a_minute(work, capsys):
    for _ in tracked(range(1000), "Training"):
        work(30)
    assert capsys.readouterr().err.startswith("Training: Step 2 of 1000, 8:19:00 left\n")


@pytest.mark.parametrize(("seconds", "lines"), [(1, 0), (8, 2), (25, 4)])
def test_a_short_phase_says_less(work, capsys, seconds, lines):
    for _ in tracked(range(100), "Fitting"):
        work(seconds / 100)
    assert len(capsys.readouterr().err.splitlines()) == lines


def test_a_resumed_phase_judges_by_its_own_steps_and_may_stop_early(work, capsys):
    with Progress("Training", 100, done=50) as phase:
        work(60)
        phase.advance(10)
    assert capsys.readouterr().err.splitlines() == [
        "Training: Step 60 of 100, 04:00 left",
        "Training: Step 60 of 60, took 01:00",
    ]


def test_only_the_outermost_phase_shows_and_none_if_hidden(work, capsys):
    for _ in tracked("ab", "Outer"):
        for _ in tracked("cd", "Inner"):
            work(30)
    with hidden():
        for _ in tracked("ab", "Hidden"):
            work(30)
    assert [line[:5] for line in capsys.readouterr().err.splitlines()] == ["Outer"] * 2


def test_a_failure_is_not_shown_as_an_end_and_hides_nothing_later(work, capsys):
    with pytest.raises(KeyboardInterrupt), Progress("Failing", 100) as phase:
        phase.advance()
        work(30)
        raise KeyboardInterrupt
    for _ in tracked("a", "Later"):
        work(30)
    assert capsys.readouterr().err == "Later: Step 1 of 1, took 00:30\n"


def test_a_terminal_gets_a_bar_with_the_time_left(work, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for _ in tracked(range(4), "Denoising"):
        work(5)
    shown = capsys.readouterr().err
    assert all(text in shown for text in ["━", "1/4", "00:15 left", "4/4", "took 00:20"])


def test_a_bar_opens_while_the_first_part_is_under_way(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY", 0)
    with Progress("Sampling", 100) as phase:
        phase._opener.join()
        assert "0/100" in capsys.readouterr().err
