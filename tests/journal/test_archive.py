"""What stays in `raw/`, read with the MCAP library alone."""

import base64
import json

import msgpack
import numpy as np
import pytest
from mcap.reader import make_reader

from recorder import Dataset
from recorder.journal.archive.reader import ArchiveReader
from tests.support.scripted import WARM_UP_S, ScriptedRig, Sender, camera, ns, picture


def read(path):
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        summary = reader.get_summary()
        assert {index.compression for index in summary.chunk_indexes} == {"zstd"}
        [rows] = reader.iter_attachments()
        messages = [(channel, message) for _, channel, message in reader.iter_messages()]
        assert len(messages) == summary.statistics.message_count
        return messages, json.loads(rows.data)


def of(messages, topic):
    return [msgpack.unpackb(message.data) for channel, message in messages if channel.topic == topic]


@pytest.mark.slow
def test_every_message_is_kept_as_it_came_also_the_rejected_and_the_unused(root):
    arm = Sender(500, edit=lambda t, fields: fields | {"q": "broken"} if fields["n"] % 100 == 0 else fields)
    rig = ScriptedRig({"front": camera(), "arm": arm, "unused": Sender(10)})
    record = rig.record(root, 1)
    messages, rows = read(root / "raw" / f"{record.id}.mcap")
    for source in ("arm", "unused"):
        sent = [(at, data) for at, name, (data,) in rig.arrivals(WARM_UP_S + 1 + 0.04) if name == source]
        kept = [(message.log_time, message.data) for channel, message in messages if channel.topic == source]
        assert kept == [(at, data) for at, data in sent if at > ns(WARM_UP_S - 1)]
    channel, first = next(each for each in messages if each[0].topic == "arm")
    assert channel.message_encoding == "msgpack"
    assert first.publish_time == pytest.approx(msgpack.unpackb(first.data)["t"] * 1e9, abs=999)
    assert len(rows["times_ns"]) == len(rows["videos"]["front"]["numbers"]) == record.length
    assert Dataset(root)[0].raw == root / "raw" / f"{record.id}.mcap"


def array(values):
    return {b"nd": True, b"type": values.dtype.str, b"kind": b"", b"shape": values.shape, b"data": values.tobytes()}


def test_no_image_is_kept_whether_or_not_a_camera_records_it(root):
    pad, table = array(np.ones((16, 16), np.uint8)), array(np.ones((50, 50), np.float32))
    others = {"text": base64.b64encode(picture(1)).decode(), "list": [picture(2)], "depth": table, "pad": pad}
    senders = {
        "front": camera(edit=lambda t, fields: fields | {"more": others}),
        "arm": Sender(30, edit=lambda t, fields: fields | {"wrist": picture(3) + bytes(2000), "table": table}),
    }
    part = {"parts": {"row": {"source": "arm", "field": "table.0", "size": 50}}}
    record = ScriptedRig(senders, {"features.action": part}).record(root, 0.5)
    messages, _ = read(root / record.raw_file)
    front, arm = of(messages, "front_source")[0], of(messages, "arm")[0]
    assert front["image"] == arm["wrist"] == b"" and front["t"] and arm["q"]
    assert front["more"] == {"text": "", "list": [b""], "depth": None, "pad": pad | {b"shape": [16, 16]}}
    assert arm["table"][b"data"] == table[b"data"]


def test_all_keeps_the_images_and_none_keeps_nothing(root, tmp_path):
    record = ScriptedRig(changes={"raw": "all"}).record(root, 0.5, reason="operator")
    messages, _ = read(root / "discarded" / record.raw_file)
    assert picture(100) in [fields["image"] for fields in of(messages, "front_source")]
    assert ScriptedRig(changes={"raw": "none"}).record(tmp_path / "none", 0.5).raw is None
    assert not (tmp_path / "none/raw").exists() and not (root / "raw").exists()


def test_a_copy_with_other_rows_is_a_whole_indexed_file(root, tmp_path):
    path = root / ScriptedRig().record(root, 1).raw_file
    archive = ArchiveReader(path)
    archive.copy(tmp_path / "copy", archive.rows.model_copy(update={"times_ns": [1, 2]}))
    (messages, _), (copied, rows) = read(path), read(tmp_path / "copy")
    assert copied == messages and rows["times_ns"] == [1, 2]
