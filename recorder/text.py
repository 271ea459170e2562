"""Text from users and sockets, made safe for a terminal."""

import re
from collections.abc import Callable

Tell = Callable[[str], None]  # shows a remark to the user
Progress = Callable[[int, int], None]  # called with the steps done and the total


def printable(text: str) -> str:
    """One line with no control characters, so that a profile, a task or a socket cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", text)


def minutes_seconds(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{seconds % 60 // 1:02.0f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
