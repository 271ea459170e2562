"""How a peer measures itself and answers its suite: a line of JSON in for each request, and a `done` event out."""

import json
import re
import resource
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path


def serve(answer: Callable[..., Mapping[str, object]]) -> None:
    events, sys.stdout = sys.stdout, sys.stderr  # libraries print
    for line in sys.stdin:
        try:
            event = {"event": "done", **answer(**json.loads(line))}
        except Exception:
            event = {"event": "error", "message": traceback.format_exc()}
        print(json.dumps(event), file=events, flush=True)


def cpu_seconds() -> float:
    """With children that have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def peak_megabytes(pid: int) -> float:
    """Resident, or 0 once the process has ended. `ru_maxrss` would start at its parent's size."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0
