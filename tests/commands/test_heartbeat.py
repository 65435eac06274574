import os
import re
import select
import sys
import time

import pytest

from dgbench.harness.console import heartbeat as display
from dgbench.harness.core.activities import activities, counted, under_way
from dgbench.harness.training.loop import Loop


def wait_for(pattern, read):
    text, deadline = "", time.monotonic() + 60
    while not re.search(pattern, text := text + read()):
        assert time.monotonic() < deadline, text
        time.sleep(0.01)
    return text


def test_a_log_gets_a_line_while_the_work_says_nothing(monkeypatch, capsys):
    monkeypatch.setattr(display, "LOG_SECONDS", 0.01)
    with display.heartbeat(), display.heartbeat(), under_way("trials", 1, 2):
        for number in counted(range(3000), "[red]images\x1b decoded"):
            if number == 1200:
                line = r"\[0:\d\d:\d\d\] 1/2 trials; 1,200/3,000 \[red\]images.* decoded\n"
                assert "\x1b" not in wait_for(line, lambda: capsys.readouterr().err)
    assert activities() == []


def test_a_terminal_shows_something_at_once_and_then_the_counts(monkeypatch):
    screen, device = os.openpty()

    def read():
        return os.read(screen, 2**16).decode() if select.select([screen], [], [], 0.1)[0] else ""

    with os.fdopen(device, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", terminal)
        with display.heartbeat():
            wait_for("0:00:00 .*Working", read)
            with under_way("[red]images found", 60_600):
                wait_for(r"60,600 \[red\]images found", read)
        assert sys.stderr is terminal
    os.close(screen)


def test_work_that_fails_is_no_longer_under_way():
    with pytest.raises(ZeroDivisionError):
        for number in counted([1, 0], "quotients"):
            _ = 1 / number
    assert activities() == []


def test_a_trial_counts_its_steps(train, slab, monkeypatch):
    seen, step = [], Loop.step
    monkeypatch.setattr(Loop, "step", lambda *a: seen.append(str(activities()[-1])) or step(*a))
    train(slab(train={"steps": 3}))
    assert seen == [f"{done}/3 steps of erm, seed 0" for done in range(3)]
