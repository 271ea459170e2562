"""Shows the recorder's state in block letters, readable from across a room."""

from __future__ import annotations

import math
from dataclasses import dataclass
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

# (foreground, background), from the part of the 256-colour palette that terminal themes do not change.
PALETTE = {
    "amber": ("color(16)", "color(214)"),
    "blue": ("color(231)", "color(26)"),
    "green": ("color(231)", "color(28)"),
    "grey": ("color(231)", "color(240)"),
    "purple": ("color(231)", "color(91)"),
    "red": ("color(231)", "color(160)"),
    "yellow": ("color(16)", "color(226)"),
}

_OUTAGE_NOTE = "outage: this take will be set aside"


@dataclass(frozen=True)
class Banner:
    headline: str
    tone: str  # a key of PALETTE; the live page has a style for each
    remark: str = ""


def banner_for(status: Status) -> Banner:
    elapsed = minutes_seconds(status.elapsed_s)
    left, start = minutes_seconds(math.ceil(status.countdown_s or 0)), status.keys.get(Action.START_OR_SAVE, "a button")
    down = [stream for stream in status.streams if stream.required and stream.state != "ok"]
    match status.state:
        case "waiting":
            awaited = ", ".join(stream.name for stream in down)
            return Banner("WAITING", "amber", f"for {awaited}" if down else "getting the dataset ready")
        case "idle" if status.wanted and status.wanted[0] >= status.wanted[1]:
            return Banner("DONE", "green", f"{status.keys.get(Action.UNDO, 'undo')} discards the last take")
        case "idle" if down:
            trouble = ", ".join(f"{stream.name} is {stream.state}" for stream in down)
            return Banner("IDLE", "amber", f"no take can start: {trouble}")
        case "idle" if status.obstacle:
            return Banner("IDLE", "amber", f"no take can start: {status.obstacle}")
        case "idle" if status.countdown_s is not None:
            return Banner(f"RESET {left}", "blue", f"{start} starts the next take now")
        case "idle":
            return Banner("IDLE", "green", f"press {start} to start a take")
        case "recording" if status.had_outage:
            return Banner("OUTAGE", "yellow", f"REC {elapsed}   {_OUTAGE_NOTE}")
        case "recording":
            timed = status.countdown_s is not None
            remarks = [
                "left" * timed,
                f"subtask: {status.subtask}" * bool(status.subtask),
                "INTERVENTION" * status.intervening,
            ]
            tone = "purple" if status.intervening else "red"
            return Banner(f"REC {left if timed else elapsed}", tone, "   ".join(filter(None, remarks)))
        case "asking" if status.had_outage:
            return Banner("SAVE?", "yellow", f"{elapsed}   {_OUTAGE_NOTE}")
        case "asking":
            return Banner("SAVE?", "blue", f"{elapsed}   a take is open")
        case "finishing":
            return Banner("FINISHING", "grey", f"{status.backlog_s:.1f} s left to encode")


def draw_banner(banner: Banner, width: int, scale: int) -> tuple[Row, ...]:
    """`scale` is the terminal rows per font pixel. With 0, or too little width, only the caption is drawn."""
    fg, bg = PALETTE[banner.tone]
    caption = [span(centre(f"{banner.headline}   {banner.remark}".rstrip(), width), f"bold {fg} on {bg}")]
    glyphs = [FONT.get(character, FONT["?"]).split() for character in banner.headline]
    bitmap = [".".join(glyph[row] for glyph in glyphs) for row in range(GLYPH_ROWS)]
    pixel_width = min(2 * scale, (width - 2) // len(bitmap[0]))
    if pixel_width < 1:
        return (caption,)
    # A block has one colour on both layers: solid in a font with gaps, and still visible without colour.
    styles = {"#": (BLOCK, f"{fg} on {fg}"), ".": (" ", f"on {bg}")}

    def paint(pixels: str) -> Row:
        cells = "".join(pixel * pixel_width for pixel in pixels).center(width, ".")
        return [span(styles[pixel][0] * len(list(run)), styles[pixel][1]) for pixel, run in groupby(cells)]

    letters = [row for row in map(paint, bitmap) for _ in range(scale)]
    return (paint(""), *letters, paint(""), caption)
