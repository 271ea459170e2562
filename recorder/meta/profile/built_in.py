"""The profiles that come with the recorder. Shell completion imports this, so it must stay light."""

from importlib.resources import files
from pathlib import Path


def built_in_profiles() -> dict[str, Path]:
    folder = Path(str(files("recorder.hardware_configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
