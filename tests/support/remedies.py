"""A person who does exactly what `recorder check` prints, and knows nothing else."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from click.testing import CliRunner
from recorder.apps.main import cli

from .reading import read_json

NEW_TASK = "a task that was typed in"
_STRING = r'"(?:[^"\\]|\\.)*"'
_ADVICE = r"Leave |Other takes have this|The take may well be good"


def command(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, done.stdout


class Person:
    """`backup` is a good copy of the dataset. After a step that makes a new dataset, `root` is that one."""

    def __init__(self, root, backup=None, deep=False):
        self.root, self.deep, self._backup, self._outputs = root, deep, backup, 0
        self.followed = []

    def follow_all(self, folder=None):
        """Follows each remedy on the screen, from the top, and checks again, until none is new."""
        for _ in range(4):
            findings = command("check", folder or self.root, *["--deep"] * self.deep)[1].partition("\nTrainers")[0]
            remedies = [each for each in re.findall(r"→ (.*)", findings) if not self._is_done(each)]
            if not remedies:
                return
            for remedy in remedies:
                self.follow(remedy)
        raise AssertionError(f"The remedies lead in a circle: {self.followed}")

    def prepare_for(self, trainer):
        """Follows the steps for that trainer, as `--json` gives them, until it is ready."""
        for _ in range(3):
            state = json.loads(command("check", self.root, "--json")[1])["trainers"][trainer]
            if state["ready"]:
                return
            for step in [step.replace("DIR", shlex.quote(str(self.root))) for step in state["steps"]]:
                self.follow(step)
        raise AssertionError(f"The steps lead in a circle: {self.followed}")

    def follow(self, remedy):
        self.followed.append(remedy)
        if remedy.startswith(("In OUT/", "recorder check OUT")):  # the folder that an earlier step made
            remedy = remedy.replace("OUT", shlex.quote(str(self.root)))
        if remedy.startswith("Leave"):  # out of the trainer's inputs
            return
        if found := re.fullmatch(r"Put back a good copy of (.*)", remedy):
            path = _path(found[1])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            shutil.copy(self._backup / path.relative_to(self.root), path)
        elif found := re.fullmatch(rf"In (.*), set ({_STRING}) to (.*)", remedy):
            path = _path(found[1])
            path.write_text(json.dumps(read_json(path) | {json.loads(found[2]): json.loads(found[3])}))
        elif found := re.fullmatch(rf"In (.*), (?:correct or )?delete ({_STRING}) under ({_STRING})", remedy):
            content = read_json(path := _path(found[1]))
            del content[json.loads(found[3])][json.loads(found[2])]
            path.write_text(json.dumps(content))
        elif found := re.search(r"(?:^|: )((?:mv|cp) .*)", remedy):
            subprocess.run(self._words(found[1]), check=True)
        elif found := re.search(r"(?:^|; |; or )(recorder .*?)(?:, unless| sets | takes | keeps |$)", remedy):
            self._run(self._words(found[1])[1:])
        else:
            assert re.match(rf"Check again after|{_ADVICE}", remedy), remedy

    def _is_done(self, remedy):
        return re.match(_ADVICE, remedy) and remedy in self.followed

    def _run(self, words):
        if words[0] == "check" and len(words) == 2:
            self.follow_all(Path(words[1]))
            return
        status, said = command(*words)
        assert status == 0 or (words[0] == "check" and "Not sound" in said), said

    def _words(self, text):
        words = shlex.split(text)
        if "OUT" in words:
            self._outputs += 1
            self.root = self.root.with_name(f"out {self._outputs}")
        return [{"OUT": str(self.root), "TEXT": NEW_TASK}.get(word, word) for word in words]


def _path(quoted):
    (word,) = shlex.split(quoted)
    return Path(word)
