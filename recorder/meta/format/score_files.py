"""Where a dataset keeps its per-frame scores."""

from pathlib import Path

OLD_SCORES = Path("sarm_progress.parquet")  # what LeRobot read before 0.7
DEFAULT_SCORES = Path("scores/progress.parquet")
UPDATE_DUE = Path("scores/.update-due")  # exists from a change of the dataset until the default scores follow it


def score_files(root: Path) -> list[Path]:
    """The score files that exist, relative to the root."""
    found = [*sorted(root.glob("scores/[!.]*.parquet")), *root.glob(OLD_SCORES.name)]
    return [path.relative_to(root) for path in found]
