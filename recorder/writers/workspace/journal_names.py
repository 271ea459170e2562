"""How the files in `.recorder/journal/` are named: a number that orders them, the take's id, and their kind."""

from pathlib import Path

MESSAGES = ".mcap"  # the recorder's journal
FRAMES = ".frames"  # the Python writer's journal
BACKLOG = ".backlog"  # the Python writer's images that are not encoded yet
DAMAGED = ".damaged"


def journal_name(number: int, take: str, suffix: str = MESSAGES) -> str:
    return f"{number:08d}-{take}{suffix}"


def take_of(journal: Path) -> str:
    return journal.stem.rpartition("-")[2]


def last_number(folder: Path) -> int:
    numbers = (path.stem.partition("-")[0] for path in folder.iterdir())
    return max((int(number) for number in numbers if number.isdecimal()), default=0)
