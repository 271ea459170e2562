"""Cuts episodes that start between keyframes, with this environment's av. Prints whether each codec stayed exact."""

import json
import sys
from pathlib import Path

import av

from tests.support.editing import B_FRAMES, command, contents, shared_files

exact = {}
for encoder in B_FRAMES:
    source, output = (Path(sys.argv[1], f"{name} {encoder}") for name in ("source", "output"))
    command("export", shared_files(source, encoder), "--output", output, "--episodes", "2,0,1")
    exact[encoder] = contents(output) == [contents(source)[number] for number in (2, 0, 1)]
print(json.dumps({"av": av.__version__, "exact": exact}))
