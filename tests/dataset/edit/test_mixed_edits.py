"""Our commands and another tool's, in seeded random order: no take is lost, doubled or given another's labels."""

import random
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check, repair
from recorder.dataset.edit.editor import editing
from tests.support import other_tool
from tests.support.editing import command
from tests.support.reading import read_episodes, read_json
from tests.support.takes import label, numbers_of, record, take_of


@dataclass(frozen=True)
class Take:
    kept: bool = True
    note: str = ""
    operator: str | None = None
    id: str | None = None  # another tool's take has none that lasts until one of our writers has seen it


class Lab:
    """A dataset, and what it should hold."""

    def __init__(self, root, version, seed):
        self.root, self.version, self.random = root, version, random.Random(seed)
        self.takes, self.made, self.unseen = {}, 0, set()
        for _ in range(3):
            self.we_record()

    def episodes(self):
        return {take_of(episode): episode for episode in Dataset(self.root).everything}

    def choose(self, kept=True):
        return self.random.choice([take for take, facts in self.takes.items() if facts.kept == kept] or [None])

    def kept(self):
        return [take for take, facts in self.takes.items() if facts.kept]

    def new_take(self):
        self.made += 1
        return self.made

    def ours(self, act):
        """A refusal must name the repair, after which the command works."""
        try:
            act()
        except RecorderError as error:
            assert "--repair" in str(error)
            repair(self.root, print)
            act()

    def we_record(self):
        take = self.new_take()
        self.ours(lambda: record(self.root, [take], self.version))
        self.takes[take] = Take(True, f"note {take}", f"op {take}", self.episodes()[take].id)

    def we_label(self):
        take, note = self.random.choice(list(self.takes)), f"note {self.random.random()}"
        label(self.root, self.episodes()[take].id, note=note)
        self.takes[take] = replace(self.takes[take], note=note, id=self.episodes()[take].id)

    def we_discard(self):
        if len(self.kept()) > 1:
            take = self.choose()
            self.ours(lambda: command("discard", self.root, self.episodes()[take].id))
            self.takes[take] = replace(self.takes[take], kept=False)

    def we_restore(self):
        if (take := self.choose(kept=False)) and (episode := self.episodes()[take]).reason:
            self.ours(lambda: command("restore", self.root, episode.id))
            self.takes[take] = replace(self.takes[take], kept=True)

    def we_queue_a_discard(self):
        if len(self.kept()) > 1 and not Dataset(self.root).waiting:
            take = self.choose()
            with editing(self.root) as editor:
                editor.set_pending({self.episodes()[take].id: "operator"})
            self.takes[take] = replace(self.takes[take], kept=False)

    def we_repair(self):
        repair(self.root, print)

    def we_merge_with_copies(self):
        """An older copy of ours and a bare one add nothing, and take no label or verdict back."""
        folder = self.root.with_name(f"{self.root.name} {self.new_take()}")
        self.ours(lambda: command("export", self.root, "--output", folder / "older"))
        other_tool.foreign_copy(folder / "older", folder / "bare")
        self.random.choice([self.we_label, self.we_discard])()
        sources = self.random.sample([self.root, folder / "older", folder / "bare"], 3)
        command("merge", *sources, "--output", folder / "merged")
        self.root, self.takes = folder / "merged", {take: self.takes[take] for take in self.kept()}

    def theirs(self, how):
        """The tool needs a list that accounts for every file."""
        self.ours(lambda: command("export", self.root, "--output", self.root.with_name("trial")))
        shutil.rmtree(self.root.with_name("trial"))
        other_tool.change(self.root, how)

    def they_change_one(self, how):
        """Rows and pictures that both change while we are not looking leave nothing to know a take by."""
        if (take := self.choose()) in self.unseen:
            label(self.root, self.episodes()[take].id)
        self.unseen.add(take)
        number = self.episodes()[take].index
        self.theirs(lambda episodes: [how(each) if n == number else each for n, each in enumerate(episodes)])

    def they_shorten(self):
        self.they_change_one(lambda each: each.only(range(max(4, len(each.rows) - 3))))

    def they_correct(self):
        self.they_change_one(lambda each: each.scaled("action", 0.5))

    def they_encode_again(self):
        self.they_change_one(other_tool.Stored.encoded_again)

    def they_shuffle(self):
        self.theirs(lambda episodes: self.random.sample(episodes, len(episodes)))

    def they_delete(self):
        if len(self.kept()) > 1:
            number = self.episodes()[take := self.choose()].index
            self.theirs(lambda episodes: episodes[:number] + episodes[number + 1 :])
            del self.takes[take]

    def they_insert(self):
        take, at = self.new_take(), self.random.randrange(len(Dataset(self.root)) + 1)
        self.theirs(lambda episodes: [*episodes[:at], episodes[0].showing(numbers_of(take)), *episodes[at:]])
        self.takes[take] = Take()

    def they_crash_before_listing(self):
        self.theirs(list)
        before = {path: path.read_bytes() for path in (self.root / "meta").rglob("*") if path.is_file()}
        take = self.new_take()
        other_tool.change(self.root, lambda episodes: [*episodes, episodes[0].showing(numbers_of(take))])
        for path, content in before.items():
            path.write_bytes(content)
        self.takes[take] = Take()
        self.we_record()

    def they_leave_a_broken_file(self):
        path = other_tool.files_of(self.root, len(Dataset(self.root)))[self.random.randrange(2)]
        path.write_bytes(b"broken off")

    def verify(self):
        everything = Dataset(self.root).everything
        assert sorted(map(take_of, everything)) == sorted(self.takes)
        assert len({episode.id for episode in everything}) == len(everything)
        for episode in everything:
            due = self.takes[take_of(episode)]
            found = Take(episode.judged.reason is None, episode.labels.note, episode.collection.operator, episode.id)
            assert found == replace(due, id=due.id or episode.id)
            assert episode["observation.state"][0, 0] == 4 * numbers_of(take_of(episode))[0]


STEPS = [name for name in vars(Lab) if name.startswith(("we_", "they_")) and name != "they_change_one"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_take_is_lost_doubled_or_given_anothers_labels(root, version, seed, tmp_path):
    lab = Lab(root, version, f"{version} {seed}")
    for name in lab.random.choices(STEPS, k=14):
        print(name)
        getattr(lab, name)()
        lab.verify()
    lab.ours(lambda: command("export", lab.root, "--output", tmp_path / "out"))
    episodes = read_episodes(tmp_path / "out")
    assert sorted(episode.shown()[0] // 16 for episode in episodes) == sorted(lab.kept())
    assert check(tmp_path / "out").sound
    lab.we_record()
    kept = [pq.read_table(lab.root / e.entry.data)["action"].to_pylist() for e in Dataset(lab.root)]
    assert read_json(lab.root / "meta/stats.json")["action"]["mean"] == pytest.approx(np.vstack(kept).mean(axis=0))
