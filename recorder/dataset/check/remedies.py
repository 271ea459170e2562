"""Every remedy that a finding can have. DIR stands for the dataset, OUT for a new folder, and TEXT for a task."""

from __future__ import annotations

import re
import shlex
from enum import Enum

REPAIR = "recorder check DIR --repair"
EXPORT = "recorder export DIR --output OUT"
DISCARD = "recorder discard DIR EPISODE"
_MOVE = "move it away: mv -n DIR/{file} DIR/{name}.old"


class Remedy(Enum):
    """Listed in the order that the user should follow. EPISODE becomes the finding's episode."""

    RECOVER = "recorder recover DIR, unless a recorder is writing to it now"
    PUT_BACK = "Put back a good copy of DIR/{file}"
    SET_VALUE = "In DIR/{file}, set {key} to {value}"
    COPY = "Use a copy without links: cp -rL DIR OUT"
    UPGRADE = f"Upgrade the recorder, or {_MOVE}"
    CORRECT_FILE = f"Correct that file, or {_MOVE}"
    CORRECT_ENTRY = "In DIR/{file}, correct or delete {entry} under {section}"
    SCORE_ELSEWHERE = f"Score the dataset again with the tool that wrote that file, or {_MOVE}"
    SET_ASIDE = f"Put back a good copy; or {REPAIR} sets the episode aside"
    SET_ASIDE_DEEP = f"Put back a good copy; or {REPAIR} --deep sets the episode aside"
    DROP_COLUMN = f"{REPAIR} takes that column out, and keeps the old files in .strays"
    DROP_SCORES = f"{REPAIR} sets the file aside; then score the dataset again"
    DROP_RAW = f"Only a rebuild needs it. Put back a good copy; or {REPAIR} keeps the episode without it"
    CLEAR_TASK = f"{REPAIR} keeps the episode with an empty task, for you to name"
    REBUILD = REPAIR
    CHECK_DISCARDED = "recorder check DIR/discarded"
    RELABEL = "recorder relabel DIR EPISODE --task TEXT"
    DISCARD_AS = f"{DISCARD} --reason {{reason}}"
    LOOK = f"Look at it in recorder review DIR; {DISCARD} sets it aside"
    REVIEW = "The take may well be good. Look at it in recorder review DIR"
    ANNOTATE = "recorder annotate DIR"
    EXPORT_KEPT = EXPORT
    LEAVE_OUT = f"Leave {{column}} out of the trainer's inputs, or out of a copy: {EXPORT} --drop {{column}}"
    CHECK_RIG = "Other takes have this too: check the rig and its publishers before you record more"
    CAMERA_RATE = "Before you record more, check the camera's frame rate and exposure, and its publisher"


BEFORE_REPAIR = (Remedy.PUT_BACK, Remedy.SET_VALUE, Remedy.COPY, Remedy.UPGRADE)  # or a repair loses good episodes
SETTING_ASIDE = (Remedy.SET_ASIDE, Remedy.SET_ASIDE_DEEP)


def with_folder(text: str, folder: str) -> str:
    return re.sub(r"\bDIR\b", lambda _: shlex.quote(folder), text)
