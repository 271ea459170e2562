"""Uses the Python writer while the small filesystem under it fills, and prints what was said at each stage."""

import json
import logging
import shutil
import sys
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np

from recorder import DatasetWriter
from recorder.errors import RecorderError

root, said = Path(sys.argv[1]), {}
logging.getLogger("recorder").addHandler(log := BufferingHandler(1000))
features = {"observation.images.front": {"dtype": "video", "shape": (64, 96, 3)}}
noise = np.random.default_rng(0)


def add(rows):
    for _ in range(rows):
        writer.add_frame({"observation.images.front": noise.integers(0, 256, (64, 96, 3), np.uint8)})


@contextmanager
def leaving(megabytes, stage):
    filler = root.with_name("filler")
    with suppress(OSError):
        filler.write_bytes(bytes(shutil.disk_usage(root).free - int(megabytes * 1e6)))
    try:
        yield
    except (RecorderError, OSError) as error:
        said[stage] = str(error)
    filler.unlink()


writer = DatasetWriter.create(root, 30, features, "stack", format=sys.argv[2])
with leaving(30, "low"):
    add(5)
    writer.save_episode().result()
    said["warning"] = log.buffer[0].getMessage()
with leaving(10, "start"):
    add(1)
add(10)
with leaving(7, "open"):
    add(100)
add(6)
writer.save_episode().result()
add(7)
with leaving(0, "sudden"):
    writer.save_episode().result()
add(8)
writer.save_episode().result()
with leaving(20, "close"):
    writer.close()
print(json.dumps(said))
