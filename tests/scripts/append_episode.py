"""Adds an episode of joints to a dataset, and prints the kind of sketch that this Python uses."""

import json
import sys

from recorder.meta.format.stats import Sketch
from tests.support.writing import JOINTS, write

root, first = sys.argv[1], int(sys.argv[2])
write(root, range(first, first + 10), features={"observation.state": JOINTS})
print(json.dumps(Sketch.__name__))
