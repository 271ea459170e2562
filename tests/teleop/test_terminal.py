"""The operator's keys and dashboard, through a real pseudo-terminal."""

import os
import signal
import subprocess
import termios
import time

import pytest

from recorder.capture.commands import ChooseTask, Keymap
from recorder.meta.profile.controls import Action
from recorder.teleop.controls.terminal import TerminalKeys
from tests.support.command import RECORDER, TASK, until
from tests.support.reading import ledger, read_episodes
from tests.support.robot import assert_paired
from tests.support.terminal import InTerminal

RIGHT, LEFT, ESC = "\x1b[C", "\x1b[D", "\x1b"
MS = 10**6


def record(root, profile):
    return InTerminal("record", root, "--profile", profile, "--task", TASK)


def reasons(root):
    return [record.get("reason") for record in ledger(root)]


@pytest.mark.slow
def test_a_session_by_the_keys(tmp_path, root, robot):
    with record(root, robot.write_profile(tmp_path, controls={})) as terminal:
        terminal.see("IDLE")
        assert TASK in terminal.text() and "front" in terminal.text()
        for _ in range(30):  # held down
            typed_at = time.monotonic()
            terminal.type("c")
            time.sleep(0.03)
            if time.monotonic() - typed_at > 0.3:  # we were held up, and another would be a second press
                break
        terminal.see("REC")
        terminal.type(RIGHT)
        terminal.see("kept: episode 0")
        time.sleep(0.8)
        for key, then in (("C", "REC"), ("r", "redo"), (LEFT, "REC"), ("x", "operator"), ("c", "REC"), (ESC, "SAVE?")):
            time.sleep(0.4)
            terminal.type(key)
            terminal.see(then)
        terminal.type(RIGHT)
        assert terminal.wait() == 0 and "2 kept, 3 discarded" in terminal.text()
        assert termios.tcgetattr(terminal.tty) == terminal.settings_before and not terminal.screen.cursor.hidden
    assert reasons(root / "discarded") == ["redo", "redo", "operator"]
    for episode in read_episodes(root):
        assert_paired(episode)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["ctrl-c", "q twice", "hang up", "SIGTERM"])
def test_however_it_ends_the_open_take_is_set_aside(tmp_path, root, robot, ending):
    with record(root, robot.write_profile(tmp_path)) as terminal:
        terminal.see("IDLE")
        terminal.type("c")
        terminal.see("REC 0:01")
        if ending == "hang up":
            terminal.hang_up()
        elif ending == "SIGTERM":
            terminal.process.terminate()
        elif ending == "ctrl-c":
            terminal.type("\x03")
        else:
            terminal.type("q")
            terminal.see("SAVE?")
            time.sleep(0.8)
            terminal.type("q")
        assert terminal.wait() == 0
        assert ending == "hang up" or termios.tcgetattr(terminal.tty) == terminal.settings_before
    assert reasons(root / "discarded") == ["interrupted"] and len(read_episodes(root / "discarded")[0]) >= 29


@pytest.mark.slow
def test_the_terminal_is_restored_after_an_error(tmp_path, root, robot):
    with record(root, robot.write_profile(tmp_path, encoder="h265x")) as terminal:
        assert terminal.wait() == 1 and "no video encoder 'h265x'" in terminal.text()
        assert termios.tcgetattr(terminal.tty) == terminal.settings_before


@pytest.mark.slow
@pytest.mark.parametrize("output", ["unread", "closed"])
def test_output_that_goes_nowhere_costs_nothing(tmp_path, root, robot, output):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    os.write(writer, bytes(2**20))  # full from the start
    os.set_blocking(writer, True)
    command = [RECORDER, "record", root, "--profile", robot.write_profile(tmp_path), "--task", TASK]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer) as process:
        try:
            if output == "closed":
                os.close(reader)

            def started():
                robot.press("c")
                time.sleep(0.6)
                return any(root.glob(".recorder/journal/*.mcap")) or (root / "meta").exists()

            until(started)
            robot.press("c")
            until((root / "meta/info.json").exists)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(writer)
    assert_paired(read_episodes(root)[0])


def typing(*arrivals, rebound={}):  # noqa: B006
    """Actions for (milliseconds, bytes) arriving in turn."""
    reader, writer = os.pipe()
    terminal, actions = TerminalKeys(reader, Keymap(rebound)), []
    for at_ms, data in arrivals:
        os.write(writer, data.encode())
        actions += terminal.read(10**12 + at_ms * MS)
    os.close(reader), os.close(writer)
    return actions


def test_a_key_that_is_held_through_a_stall_acts_once_and_a_press_during_one_acts():
    assert typing((0, "c"), (30, "c"), (1200, "c" * 35), (1230, "c")) == [Action.START_OR_SAVE]
    assert typing((0, "c"), (1200, "c")) == typing((0, "c"), (1100, ""), (1200, "cc")) == [Action.START_OR_SAVE] * 2


def test_an_arrow_split_between_packets_is_not_esc():
    assert typing((0, ESC), (60, ""), (90, "[C"), (900, "")) == [Action.START_OR_SAVE]
    assert typing((0, ESC), (200, "")) == [Action.FINISH]


def test_other_sequences_hold_no_keys():
    assert typing((0, "\x1b[A\x1b[1;5C\x1bOR\x1b[15~\x1bxé"), (900, "")) == []


def test_a_key_acts_again_only_after_a_pause_but_another_acts_at_once():
    held = [(ms, "c") for ms in (0, 600, 630, 1200, 1800)]
    assert typing(*held, (1801, "x"), (2600, "c")) == [Action.START_OR_SAVE, Action.DISCARD, Action.START_OR_SAVE]


def test_a_pedal_can_be_any_key():
    rebound = {"space": "start_or_save", "pagedown": "discard", "f9": "task_2", "é": "undo", "c": "none"}
    assert typing((0, " \x1b[6~\x1b[20~Éc"), rebound=rebound) == [
        Action.START_OR_SAVE,
        Action.DISCARD,
        ChooseTask(2),
        Action.UNDO,
    ]
