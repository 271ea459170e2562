"""The process that repeats the last `recorder annotate` after a dataset has changed.

It scores without the claim, and gives the claim up at once if a command wants it. That command then starts it again.
"""

from __future__ import annotations

import fcntl
import os
import sys
import threading
import time
from contextlib import suppress

from recorder.errors import BusyError, RecorderError, for_a_person
from recorder.meta.format.score_files import DEFAULT_SCORES, UPDATE_DUE
from recorder.writers.workspace.claim import UPDATER, is_claim_wanted
from recorder.writers.workspace.workspace import Workspace

_POLL_S = 0.05
_GAVE_WAY = "Another command is using the dataset, and will update them when it ends."


def update(workspace: Workspace) -> None:
    from recorder.annotate.run import AnnotationRun
    from recorder.annotate.scorer import AnnotationSettings
    from recorder.meta.format.withheld_scores import provenance
    from recorder.meta.user_input import explained
    from recorder.writers.workspace.score_guard import default_scores

    path = workspace.root / DEFAULT_SCORES
    if scores := default_scores(path):
        with explained(str(path)):
            settings = AnnotationSettings.model_validate(provenance(scores.schema) | {"is_update": True})
        run = AnnotationRun(workspace.root, settings, lambda _: None, 1, None, None, None)
        run.compute(lambda *_: None)
        threading.Thread(target=_give_way, args=[workspace], daemon=True).start()
        run.write(None, lambda *_: None)


def _give_way(workspace: Workspace) -> None:
    """Exits as in a crash, which any commit survives."""
    while not is_claim_wanted(workspace.folder):
        time.sleep(_POLL_S)
    with suppress(OSError):
        print(_GAVE_WAY, file=sys.stderr, flush=True)
    os._exit(1)


def main() -> None:
    if os.getsid(0) == os.getpid():  # in the background
        os.nice(19)
    workspace, sys.argv = Workspace(sys.argv[1]), [UPDATER]
    try:
        folder = os.open(workspace.root / UPDATE_DUE.parent, os.O_RDONLY)
        with suppress(OSError):  # one update at a time. Where a folder cannot be locked, work is only repeated
            fcntl.flock(folder, fcntl.LOCK_EX)
        if workspace.holder():
            sys.exit(_GAVE_WAY)
        if (workspace.root / UPDATE_DUE).exists():
            update(workspace)
    except BusyError:
        sys.exit(_GAVE_WAY)
    except (RecorderError, OSError) as error:
        sys.exit(for_a_person(error).partition("\n")[0])


if __name__ == "__main__":
    main()
