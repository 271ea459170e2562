"""Finds the files that a path template of `info.json` matches."""

import glob
import re
from pathlib import Path


def matching_files(root: Path, template: str, video_key: str = "") -> list[Path]:
    """Sorted, and relative to the root. Names with an extra suffix, such as `file-000.old.mp4`, do not match."""
    pattern = re.sub(r"\{(\w+)[^}]*\}", lambda m: glob.escape(video_key) if m[1] == "video_key" else "[0-9]*", template)
    dots = Path(template).name.count(".")
    return sorted(path.relative_to(root) for path in root.glob(pattern) if path.name.count(".") <= dots)
