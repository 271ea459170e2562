"""Bags of each kind give back what was written, and damaged ones what is left of it."""

import random
import shutil
import sqlite3
import struct
import subprocess
import sys
import tracemalloc
from contextlib import closing
from functools import partial

import pytest
import zstandard
from google.protobuf import descriptor_pb2
from mcap.writer import CompressionType, Writer

from recorder.errors import InputError
from recorder.meta.profile.rig import Source
from recorder.sources.fields import MalformedError
from recorder.sources.protocols.mcap.protocol import McapMessages
from recorder.sources.recordings.search import find_recordings
from recorder.sources.schemas import schema_frame
from tests.support.bags import (
    WRITERS,
    BagRig,
    Logged,
    write_foxglove,
    write_ros1,
    write_ros2_mcap,
    write_rosbag2,
    write_with_rosbag,
)
from tests.support.ros_messages import frames

RIG = BagRig(seconds=1)
MESSAGES = RIG.messages()
SOURCES = RIG.profile().sources
ALL_SOURCES = SOURCES | {f"{name} ": source for name, source in RIG.profile(is_ros=False).sources.items()}
NAMES = {source.endpoint.removeprefix("ros2:"): name for name, source in SOURCES.items()}
EXPECTED = [(NAMES[m.topic], frames(m.type_name, **m.values), m.log_ns) for m in MESSAGES]
PROTOCOL = McapMessages(SOURCES["arm"])
MIB = 2**20


def only(path):
    (bag,) = find_recordings([path])
    return bag


def read(path):
    bag = only(path)
    return list(bag.messages(ALL_SOURCES)), bag.damage


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_true(messages, written=MESSAGES):
    for message, truth in zip(messages, written, strict=True):
        fields = PROTOCOL.unpack(message.frames)
        assert (message.source.strip(), message.received_ns) == (NAMES[truth.topic], truth.log_ns)
        assert divmod(PROTOCOL.stamp(fields), 10**9) == tuple(truth.values["header"]["stamp"].values())
        key = "data" if "data" in truth.values else "position"
        assert list(fields[key]) == list(truth.values[key])


def lone_sqlite(path, messages, compression=None):
    folder = write_rosbag2(path.with_name("whole"), messages, "sqlite3", compression)
    next(folder.glob("*.db3*")).rename(path)
    shutil.rmtree(folder)
    return path


def raw_mcap(path, payloads, schema=None, **options):
    """Each is a log time and the bytes of a message on the arm's topic."""
    schema = schema or EXPECTED[0][1][0]
    with path.open("wb") as file:
        writer = Writer(file, **options)
        writer.start()
        number = writer.register_schema(schema.name, schema.encoding, schema)
        channel = writer.register_channel("/joint_states", schema.message_encoding, number)
        for log_ns, data in payloads:
            writer.add_message(channel, log_ns, data, log_ns)
        writer.finish()
    return path


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("compression", [None, "file", "message"])
def test_a_rosbag2_gives_the_frames_of_the_live_transport(tmp_path, storage, compression):
    folder = write_rosbag2(tmp_path / "take", MESSAGES, storage, compression, task="stack the cups", success="False")
    folder.rename(tmp_path / "take #1?")
    for _ in ("with its metadata", "without"):
        before, bag = contents(tmp_path), only(tmp_path)
        assert {source.endpoint for source in bag.sources()} == {source.endpoint for source in SOURCES.values()}
        assert list(bag.messages(SOURCES)) == EXPECTED
        assert (bag.task(), bag.succeeded(), bag.damage) == ("stack the cups", False, [])
        assert contents(tmp_path) == before
        (tmp_path / "take #1?/metadata.yaml").unlink(missing_ok=True)


FILES = {
    "zstd.mcap": partial(write_ros2_mcap, chunk_size=8000),
    "lz4.mcap": partial(write_ros2_mcap, chunk_size=8000, compression=CompressionType.LZ4),
    "unchunked.mcap": partial(write_foxglove, use_chunks=False),
    "unindexed.mcap": partial(write_foxglove, chunk_size=8000, emit_chunk_indexes=False, repeat_schemas=False),
    "json.mcap": partial(write_foxglove, encoding="json", chunk_size=8000, emit_message_indexes=False),
    "plain.bag": write_ros1,
    "bz2.bag": partial(write_ros1, compression="bz2"),
    "lz4.bag.active": partial(write_ros1, compression="lz4"),
    "lone.db3": lone_sqlite,
}


@pytest.mark.parametrize("name", FILES)
def test_messages_come_in_order_of_log_time_however_they_were_written(tmp_path, name, monkeypatch):
    monkeypatch.setattr("recorder.sources.recordings.bags.storage._MOST_HELD_BYTES", 20_000)
    messages, damage = read(FILES[name](tmp_path / name, sorted(MESSAGES, key=lambda message: message.topic)))
    assert [message.received_ns for message in messages] == [message.log_ns for message in MESSAGES]
    by_topic = sorted(messages, key=lambda message: message.source)
    assert_true(by_topic, sorted(MESSAGES, key=lambda message: NAMES[message.topic]))
    assert not damage


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_gives_its_start_and_no_damage_gives_a_traceback(tmp_path, name):
    path = FILES[name](tmp_path / name, MESSAGES)
    whole, (truth, _), chance = path.read_bytes(), read(path), random.Random(0)
    for share in (0.5, 0.6, 0.7, 0.8):
        path.write_bytes(whole[: int(len(whole) * share)])
        messages, damage = read(path)
        assert messages == truth[: len(messages)]
        assert len(messages) > (share - 0.35) * len(truth)
        assert damage or messages == truth
    for _ in range(12):
        place, length = chance.randrange(len(whole)), chance.choice([1, 8, 3000])
        path.write_bytes(whole[:place] + chance.choice([bytes, chance.randbytes])(length) + whole[place + length :])
        try:
            messages, damage = read(path)
        except InputError as error:
            assert name in str(error)
        else:
            assert [m.received_ns for m in messages] == sorted(m.received_ns for m in messages)


@pytest.mark.parametrize("name", ["zstd.mcap", "bz2.bag", "lone.db3"])
def test_reading_goes_on_after_a_hole(tmp_path, name):
    path = FILES[name](tmp_path / name, MESSAGES)
    whole, (truth, _) = path.read_bytes(), read(path)
    place = whole.find(b"BZh", len(whole) // 3) + 50 if name == "bz2.bag" else len(whole) // 8192 * 4096
    path.write_bytes(whole[:place] + bytes(length := 200 if name == "bz2.bag" else 4096) + whole[place + length :])
    messages, damage = read(path)
    assert damage
    assert len(truth) / 2 < len(messages) < len(truth)
    assert (messages[0], messages[-1]) == (truth[0], truth[-1])
    assert all(message in truth for message in messages)


@pytest.mark.heavy
@pytest.mark.parametrize("compression", ["none", "bz2", "lz4"])
def test_bags_of_ros_itself_whole_and_killed(tmp_path, compression):
    messages, damage = read(write_with_rosbag(tmp_path / "whole.bag", MESSAGES, compression))
    assert_true(messages)
    assert not damage
    left, damage = read(write_with_rosbag(tmp_path / "killed.bag.active", MESSAGES, compression, "killed"))
    assert left == messages[: len(left)]
    assert len(left) == len(messages) if compression == "none" else len(left) > len(messages) / 2
    assert damage == ["it ends early"]


def write_split(folder, pieces, listed=True):
    folder.mkdir()
    for number, piece in enumerate(pieces):
        write_ros2_mcap(folder / f"{folder.name}_{number}.mcap", piece)
    names = ", ".join(f"old/{folder.name}_{number}.mcap" for number in range(len(pieces)))
    if listed:
        (folder / "metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  relative_file_paths: [{names}]\n")
    return folder


@pytest.mark.parametrize("listed", [True, False])
def test_a_split_bag_is_one_recording_and_a_missing_file_is_damage(tmp_path, listed):
    pieces = [MESSAGES[start : start + 30] for start in range(0, len(MESSAGES), 30)]
    pieces[0][-1], pieces[1][1] = pieces[1][1], pieces[0][-1]
    folder = write_split(tmp_path / "take", pieces, listed)
    messages, damage = read(tmp_path)
    assert_true(messages)
    assert not damage
    (folder / "take_2.mcap").unlink()
    assert read(tmp_path) == (messages[:60] + messages[90:], ["take_2.mcap: it is missing"])
    assert len(only(tmp_path).files()) == len(pieces) - 1


def test_numbered_takes_in_a_folder_are_no_split_bag(tmp_path):
    takes = [BagRig(seconds=0.2, start_ns=RIG.ns(20 * number)).messages() for number in range(3)]
    write_split(tmp_path / "episode", takes, listed=False)
    assert [bag.path.name for bag in find_recordings([tmp_path])] == [f"episode_{n}.mcap" for n in range(3)]


def test_bags_that_were_copied_into_one_folder_are_all_found(tmp_path):
    for name in ("monday", "tuesday"):
        shutil.copytree(write_split(tmp_path / name, [MESSAGES[:5]]), tmp_path / "all", dirs_exist_ok=True)
    assert [bag.path.name for bag in find_recordings([tmp_path / "all"])] == ["monday_0.mcap", "tuesday_0.mcap"]


def test_a_type_that_is_defined_in_idl_is_read(tmp_path):
    idl = """{0}IDL: lab/msg/Grip
#include "lab/msg/Pad.idl"
module lab {{ module msg {{ struct Grip {{ sequence<double> data; }}; }}; }};
{0}IDL: lab/msg/Pad
module lab {{ module msg {{ struct Pad {{ boolean touched; }}; }}; }};
""".format("=" * 80 + "\n")
    schema = schema_frame("lab/msg/Grip", "ros2idl", "cdr", idl.encode())
    ((message,), _) = read(raw_mcap(tmp_path / "a.mcap", [(1, b"\0\1\0\0" + struct.pack("<I4x2d", 2, 0.5, 3))], schema))
    assert list(PROTOCOL.unpack(message.frames)["data"]) == [0.5, 3]


def test_protobuf_of_any_schema_is_read(tmp_path):
    file = descriptor_pb2.FileDescriptorProto(name="lab.proto", package="lab", syntax="proto3")
    kind, field = file.message_type.add(name="Arm"), descriptor_pb2.FieldDescriptorProto
    kind.field.add(name="q", number=1, type=field.TYPE_FLOAT, label=field.LABEL_REPEATED)
    kind.field.add(name="grip", number=2, type=field.TYPE_DOUBLE)
    kind.field.add(name="other", number=3, type=field.TYPE_MESSAGE, type_name=".lab.Arm")
    definition = descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString()
    schema = schema_frame("lab.Arm", "protobuf", "protobuf", definition)
    payloads = [(1, b"\x0a\x08" + struct.pack("<2f", 1.5, -2)), (2, b"\x0a\x08")]
    (good, cut), _ = read(raw_mcap(tmp_path / "a.mcap", payloads, schema))
    fields = PROTOCOL.unpack(good.frames)
    assert (fields.pop("q").tolist(), fields) == ([1.5, -2], {"grip": 0, "$type": "lab.Arm"})
    with pytest.raises(MalformedError, match=r"not a valid lab\.Arm"):
        PROTOCOL.unpack(cut.frames)


def test_an_old_sqlite_bag_takes_definitions_from_humble_or_a_workspace(tmp_path, monkeypatch):
    custom = Logged(RIG.ns(0), "/lab", "lab_msgs/Observation", {"grip": [1, 2]})
    path = lone_sqlite(tmp_path / "old.db3", [custom, *MESSAGES])
    with closing(sqlite3.connect(path)) as database:
        database.executescript("DROP TABLE message_definitions; DROP TABLE metadata; DROP TABLE schema")
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    assert read(path) == (EXPECTED, [])
    lab = {"lab": Source.model_validate({"endpoint": "ros2:/lab"})}
    with pytest.raises(InputError, match="Source the workspace that has lab_msgs"):
        list(only(path).messages(lab))
    definition = tmp_path / "install/share/lab_msgs/msg/Observation.msg"
    definition.parent.mkdir(parents=True)
    definition.write_bytes(frames("lab_msgs/Observation")[0].partition(b"=====")[0])
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"/none:{tmp_path / 'install'}")
    (message,) = only(path).messages(lab)
    assert list(PROTOCOL.unpack(message.frames)["grip"]) == [1, 2]


def test_messages_that_a_kill_left_in_the_write_ahead_log_are_read(tmp_path):
    path = lone_sqlite(tmp_path / "live.db3", MESSAGES[:-1])
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        last = "INSERT INTO messages (topic_id, timestamp, data) SELECT id, ?, ? FROM topics WHERE name = ?"
        database.execute(last, (MESSAGES[-1].log_ns, EXPECTED[-1][1][1], MESSAGES[-1].topic))
        (tmp_path / "killed").mkdir()
        for name in ("live.db3", "live.db3-wal"):
            shutil.copy(tmp_path / name, tmp_path / "killed")
    before = contents(tmp_path)
    assert read(tmp_path / "killed") == read(path) == (EXPECTED, [])
    assert contents(tmp_path) == before


def peak_of(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_oversized_messages_and_chunks_are_refused_unread(tmp_path):
    small, huge = EXPECTED[0][1][1], bytes(65 * MIB)
    bomb = zstandard.compress(huge)
    lying = raw_mcap(tmp_path / "lying.mcap", [(1, small * 30), (2, huge), (3, small)], chunk_size=1000)
    whole = lying.read_bytes()
    size = struct.pack("<Q", len(huge) + 31)
    assert size in whole
    (tmp_path / "large.mcap").write_bytes(whole.replace(size, struct.pack("<Q", 2**40)))
    lying.write_bytes(whole.replace(size, struct.pack("<Q", 100)))
    raw_mcap(tmp_path / "bomb.mcap", [(1, small), (2, bomb), (3, small)])
    raw_mcap(tmp_path / "plain.mcap", [(1, small), (2, huge), (3, small)], use_chunking=False)
    for name, why in {
        "lying": "a chunk cannot be decompressed",
        "large": "a chunk is over the limit of 256 MiB",
        "bomb": "a message is over the limit of 64 MiB",
        "plain": "a message is over the limit of 64 MiB",
    }.items():
        (messages, damage), peak = peak_of(partial(read, tmp_path / f"{name}.mcap"))
        assert ([message.received_ns for message in messages], damage) == ([1, 3], [why])
        assert peak < 5 * MIB


@pytest.mark.parametrize("name", ["big.mcap", "big.mcap.zstd", "big.bag", "big.db3", "big.db3.zstd"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    picture = {"format": "jpeg", "data": random.Random(0).randbytes(100_000)}
    written = [Logged(n, RIG.camera_topic("front"), "sensor_msgs/CompressedImage", picture) for n in range(200)]
    writer = write_ros1 if "bag" in name else lone_sqlite if "db3" in name else write_ros2_mcap
    path = writer(tmp_path / name, written)
    if name.endswith("zstd"):
        path.write_bytes(zstandard.compress(path.read_bytes(), 1))
    bag = only(path)
    count, peak = peak_of(lambda: sum(1 for _ in bag.messages(SOURCES)))
    assert (count, bag.damage) == (200, [])
    assert peak < 6 * MIB


def test_the_task_of_an_mcap_file_is_in_its_metadata(tmp_path):
    bag = only(write_foxglove(tmp_path / "a.mcap", MESSAGES[:5], metadata={"Instruction": " fold it ", "success": "1"}))
    assert (bag.task(), bag.succeeded()) == ("fold it", True)


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.mcap.zstd", "a.db3.zstd"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_another_kind_of_file_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} cannot be read: it "):
        only(tmp_path).sources()


@pytest.mark.slow
def test_finding_bags_imports_no_decoder(tmp_path):
    for name, writer in WRITERS.items():
        writer(tmp_path / name, MESSAGES[:3])
    code = (
        "import sys, pathlib; from recorder.sources.recordings.search import find_recordings as find;"
        "print(len(find([pathlib.Path(sys.argv[1])])), {'rosbags', 'google.protobuf', 'zmq', 'av'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == f"{len(WRITERS)} set()\n"
