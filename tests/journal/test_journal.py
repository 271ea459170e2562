"""Journals that a crash, a power cut or a bad disk has damaged."""

import errno
import json
import os

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader

from recorder import Dataset
from recorder.journal.file import JournalFile
from recorder.journal.reader import JournalReader
from recorder.journal.records import RawMessage
from tests.support.command import run
from tests.support.damage import reasons, stored, zero
from tests.support.journals import PERIOD_NS, START_NS, batches, build, write_journal


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    made = batches("ta", 3)
    path, ends = write_journal(tmp_path_factory.mktemp("journal"), "ta", made)
    return made, path, path.read_bytes(), ends


def read(path, content):
    path.write_bytes(content)
    reader = JournalReader(path, lambda: pytest.fail("waited for a journal that has no writer"))
    return list(reader.chunks()), reader.damaged


def places(content, ends):
    """Anywhere, and above all in the fields that open a chunk."""
    in_fields = st.builds(int.__add__, st.sampled_from(ends), st.integers(0, 50))
    return st.integers(0, len(content)) | in_fields | st.integers(0, 100)


@pytest.mark.slow
@pytest.mark.parametrize("zero_filled", [False, True])
def test_a_torn_end_gives_every_whole_chunk_and_is_not_damage(sample, zero_filled):
    made, path, content, ends = sample
    near_edges = {cut for end in [1, *ends] for cut in range(end - 1, end + 60)}
    for cut in near_edges | set(range(0, len(content), 37)):
        torn = content[:cut].ljust(len(content) if zero_filled else 0, b"\0")
        whole = [batch for batch, end in zip(made, ends, strict=True) if torn[:end] == content[:end]]
        assert read(path, torn) == (whole, False), cut


@pytest.mark.slow
@given(st.data())
def test_damage_anywhere_costs_only_the_chunks_it_touches_and_is_never_silent(sample, data):
    made, path, content, ends = sample
    for _ in range(5):
        start = data.draw(places(content, ends))
        patch = data.draw(st.builds(bytes, st.integers(1, 40) | st.integers(1, 4096)) | st.binary(max_size=20))
        spoilt = (content[:start] + patch + content[start + len(patch) :])[: len(content)]
        chunks, damaged = read(path, spoilt)
        assert chunks == [batch for batch in made if batch in chunks]
        if spoilt[: ends[0]] == content[: ends[0]]:
            for batch, begins, end in zip(made[1:], ends, ends[1:], strict=False):
                assert batch in chunks or spoilt[begins:end] != content[begins:end]
        assert damaged or chunks == made[: len(chunks)]


def test_messages_of_any_size_come_back_and_mcap_itself_reads_them(tmp_path):
    header, (message, _), *marks = batches("ta", 1)
    sizes = ([0], [5, 70_000], [2**16 - 1], [2**16, 2**16], [5_000_000], [300])
    messages = [message._replace(frames=list(map(os.urandom, frames))) for frames in sizes]
    path, _ = write_journal(tmp_path, "ta", [header, messages, *marks])
    assert read(path, path.read_bytes()) == ([header, messages[:-1], messages[-1:], *marks], False)
    with path.open("rb") as file:
        found = [record.data for *_, record in make_reader(file, validate_crcs=True).iter_messages("cams")]
    assert list(map(msgpack.unpackb, found)) == [
        [{name: list(dated) for name, dated in message.samples.items()}, message.frames] for message in messages
    ]


@pytest.mark.parametrize("streams", [1, 500])
def test_large_frames_come_back_among_small_ones(tmp_path, streams):
    header, (message, _), *marks = batches("ta", 1)
    frames = list(map(os.urandom, [0, 5, 2**18, 300, 2**18 - 1, 2**19, 70_000]))
    message = message._replace(frames=frames, samples={f"camera_{n}": (START_NS, n) for n in range(streams)})
    path, _ = write_journal(tmp_path, "ta", [header, [message], *marks])
    assert read(path, path.read_bytes()) == ([header, [message], *marks], False)


def test_a_zeroed_checksum_does_not_pass_for_no_checksum(sample):
    made, path, content, ends = sample
    chunks, damaged = read(path, content[: ends[1] + 33] + bytes(16) + content[ends[1] + 49 :])
    assert damaged and chunks == made[:2] + made[3:]


@pytest.mark.parametrize("size", [0, 5, 30, 400])
@pytest.mark.parametrize("zeros", [0, 5000])
def test_an_empty_journal_or_a_torn_header_is_cleared_away(root, size, zeros):
    path, _ = write_journal(root, "ta", batches("ta", 3))
    path.write_bytes(path.read_bytes()[:size] + bytes(zeros))
    assert {"event": "empty", "take": "ta"} in build(root)
    assert list(root.iterdir()) == []


def test_a_hole_in_the_middle_is_stale_rows_and_the_journal_is_kept(root, version):
    path, ends = write_journal(root, "ta", batches("ta", 20, version=version))
    zero(path, ends[8], ends[11] - 100)
    assert any("unreadable" in report.get("message", "") for report in build(root))
    record, episode = stored(root)["ta"]
    assert "reason" not in record and path.with_suffix(".damaged").exists()
    assert list(episode.shown()) == [*range(8), 7, 7, 7, *range(11, 20)]
    assert list(episode["capture.front.stale"].nonzero()[0]) == [8, 9, 10]


def test_a_take_whose_stop_is_unreadable_ends_with_its_samples(root):
    path, ends = write_journal(root, "ta", batches("ta", 10))
    zero(path, ends[10] + 60, ends[11])
    build(root)
    assert list(stored(root)["ta"][1].shown()) == list(range(10))


@pytest.mark.slow
def test_an_unreadable_header_fails_one_run_and_blocks_nothing(root):
    path, _ = write_journal(root, "ta", batches("ta", 5))
    zero(path, 200, 300)
    content = path.read_bytes()
    write_journal(root, "tb", batches("tb", 5))
    done = run("recover", root, "--json")
    errors = [event for event in map(json.loads, done.stdout.splitlines()) if event["event"] == "error"]
    assert done.returncode == 1 and len(errors) == 1 and ".damaged" in errors[0]["message"]
    assert reasons(root) == {"tb": None} and path.with_suffix(".damaged").read_bytes() == content
    assert run("recover", root).returncode == 0


def test_a_journal_that_could_not_be_begun_is_not_waited_for(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(JournalFile, "write", full)
    with pytest.raises(OSError, match="No space") as still_referenced:
        JournalFile(tmp_path / "1-ta.mcap", lambda: False)
    assert read(tmp_path / "1-ta.mcap", b"") == ([], False), still_referenced


def test_a_journal_of_version_1_keeps_the_times_that_had_its_latency_taken_off(root):
    (header,), *rest = batches("ta", 10)
    sources = {name: dict(source) | {"latency_s": 0.5} for name, source in header.setup.profile.sources.items()}
    header.version, header.setup.profile = 1, header.setup.profile.changed(sources=sources)

    def as_version_1(item):
        is_message = isinstance(item, RawMessage)
        return item._replace(samples={name: item.time_ns(name) for name in item.samples}) if is_message else item

    write_journal(root, "ta", [[header], *(list(map(as_version_1, batch)) for batch in rest)])
    build(root)
    assert list(Dataset(root)[0]["capture.arm.time_ns"]) == [START_NS + row * PERIOD_NS for row in range(10)]
