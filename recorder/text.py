"""Text from users and sockets, made safe for a terminal and comparable."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

Tell = Callable[[str], None]  # shows a remark to the user
Progress = Callable[[int, int], None]  # called with the steps done and the total

# Soft hyphens, zero-width spaces, byte order marks and direction marks. They change only how a text is laid out.
_INVISIBLE = re.compile(r"[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]")
# A joiner changes the spelling after a letter of Arabic, the Indic scripts and their neighbours, and within an emoji.
_JOINING = r"\u0590-\u1cff\u200c\u200d\u2190-\u2bff\ua800-\uabff\ufb1d-\ufefc\U00010000-\U0010ffff"
_IDLE_JOINERS = re.compile(rf"(?<![{_JOINING}])[\u200c\u200d]+")


@lru_cache(1024)  # a task comes with every row
def canonical(text: str) -> str:
    """The same for texts that differ only in spacing, invisible characters or how accents are encoded.

    Letter case and line breaks are kept.
    """
    visible = unicodedata.normalize("NFC", _IDLE_JOINERS.sub("", _INVISIBLE.sub("", text)))
    return "\n".join(" ".join(line.split()) for line in visible.splitlines()).strip()


def printable(text: str) -> str:
    """One line with no control characters, so that a profile, a task or a socket cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", text)


def minutes_seconds(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{seconds % 60 // 1:02.0f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
