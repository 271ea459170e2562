"""The recorder's state in block letters, to be read from across a room."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from recorder.capture.events import Status
from recorder.meta.profile.controls import Action
from recorder.teleop.dashboard.cells import BLOCK, Row, centre, span
from recorder.text import minutes_seconds

GLYPH_ROWS = 5
FONT = {
    "A": ".#. #.# ### #.# #.#",
    "C": "### #.. #.. #.. ###",
    "D": "##. #.# #.# #.# ##.",
    "E": "### #.. ##. #.. ###",
    "F": "### #.. ##. #.. #..",
    "G": "#### #... #.## #..# ####",
    "H": "#.# #.# ### #.# #.#",
    "I": "### .#. .#. .#. ###",
    "L": "#.. #.. #.. #.. ###",
    "N": "#..# ##.# #.## #..# #..#",
    "O": "### #.# #.# #.# ###",
    "R": "##. #.# ##. #.# #.#",
    "S": ".## #.. .#. ..# ##.",
    "T": "### .#. .#. .#. .#.",
    "U": "#.# #.# #.# #.# ###",
    "V": "#...# #...# #...# .#.#. ..#..",
    "W": "#...# #...# #.#.# ##.## #...#",
    "0": "### #.# #.# #.# ###",
    "1": ".#. ##. .#. .#. ###",
    "2": "### ..# ### #.. ###",
    "3": "### ..# ### ..# ###",
    "4": "#.# #.# ### ..# ..#",
    "5": "### #.. ### ..# ###",
    "6": "### #.. ### #.# ###",
    "7": "### ..# ..# ..# ..#",
    "8": "### #.# ### #.# ###",
    "9": "### #.# ### ..# ###",
    ":": ". # . # .",
    "?": "### ..# .## ... .#.",
    " ": ". . . . .",
}

# Ink and paper, from the part of the 256-colour palette that themes leave alone.
AMBER = ("color(16)", "color(214)")
BLUE = ("color(231)", "color(26)")
GREEN = ("color(231)", "color(28)")
GREY = ("color(231)", "color(240)")
PURPLE = ("color(231)", "color(91)")
RED = ("color(231)", "color(160)")
YELLOW = ("color(16)", "color(226)")

SPOILED = "outage: this take will be set aside"


@dataclass(frozen=True)
class Banner:
    headline: str
    colours: tuple[str, str]
    remark: str = ""


def sign_for(status: Status) -> Banner:
    elapsed = minutes_seconds(status.elapsed_s)
    left, start = minutes_seconds(math.ceil(status.countdown_s or 0)), status.keys.get(Action.START_OR_SAVE, "a button")
    down = [stream for stream in status.streams if stream.required and stream.state != "ok"]
    match status.state:
        case "waiting":
            awaited = ", ".join(stream.name for stream in down)
            return Banner("WAITING", AMBER, f"for {awaited}" if down else "getting the dataset ready")
        case "idle" if status.wanted and status.wanted[0] >= status.wanted[1]:
            return Banner("DONE", GREEN, f"{status.keys.get(Action.UNDO, 'undo')} takes the last one back")
        case "idle" if down:
            trouble = ", ".join(f"{stream.name} is {stream.state}" for stream in down)
            return Banner("IDLE", AMBER, f"no take can start: {trouble}")
        case "idle" if status.countdown_s is not None:
            return Banner(f"RESET {left}", BLUE, f"{start} starts the next take now")
        case "idle":
            return Banner("IDLE", GREEN, f"press {start} to start a take")
        case "recording" if status.spoiled:
            return Banner("OUTAGE", YELLOW, f"REC {elapsed}   {SPOILED}")
        case "recording":
            timed = status.countdown_s is not None
            remarks = [
                "left" * timed,
                f"subtask: {status.subtask}" * bool(status.subtask),
                "INTERVENTION" * status.intervening,
            ]
            colours = PURPLE if status.intervening else RED
            return Banner(f"REC {left if timed else elapsed}", colours, "   ".join(filter(None, remarks)))
        case "asking" if status.spoiled:
            return Banner("SAVE?", YELLOW, f"{elapsed}   {SPOILED}")
        case "asking":
            return Banner("SAVE?", BLUE, f"{elapsed}   a take is open")
        case "finishing":
            return Banner("FINISHING", GREY, f"{status.backlog_s:.1f} s left to encode")


@lru_cache(maxsize=1)
def banner(sign: Banner, width: int, scale: int) -> tuple[Row, ...]:
    """`scale` is the rows to a pixel of the letters. With 0, or too little width, there is only the caption."""
    ink, paper = sign.colours
    caption = [span(centre(f"{sign.headline}   {sign.remark}".rstrip(), width), f"bold {ink} on {paper}")]
    glyphs = [FONT.get(character, FONT["?"]).split() for character in sign.headline]
    bitmap = [".".join(glyph[row] for glyph in glyphs) for row in range(GLYPH_ROWS)]
    pixel_width = min(2 * scale, (width - 2) // len(bitmap[0]))
    if pixel_width < 1:
        return (caption,)
    # Ink on ink, so that letters are solid in a font whose block leaves gaps, and still there without colour.
    pens = {"#": (BLOCK, f"{ink} on {ink}"), ".": (" ", f"on {paper}")}

    def paint(pixels: str) -> Row:
        cells = "".join(pixel * pixel_width for pixel in pixels).center(width, ".")
        return [span(pens[pixel][0] * len(list(run)), pens[pixel][1]) for pixel, run in groupby(cells)]

    letters = [row for row in map(paint, bitmap) for _ in range(scale)]
    return (paint(""), *letters, paint(""), caption)
