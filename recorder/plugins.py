"""The registries of protocols, transports and recordings. Another package adds by entry point: see CONTRIBUTING.md."""

from __future__ import annotations

from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from recorder.errors import InputError, cause_of


class Registry:
    """Maps a name in a profile to a class, which is imported on first use. Built-in names cannot be replaced."""

    def __init__(self, kind: str, built_in: dict[str, str]) -> None:
        self._kind, self._built_in = kind, built_in

    def __contains__(self, name: str) -> bool:
        return name in self._built_in or name in self._installed

    def names(self) -> list[str]:
        return list(self._built_in | self._installed)

    def added(self) -> list[str]:
        """The names that other packages provide."""
        return [name for name in self._installed if name not in self._built_in]

    def load(self, name: str, base: type) -> Any:
        if name not in self:
            raise InputError(f"The {self._kind} {name!r} is not installed. Install the package that provides it.")
        target, *others = [self._built_in[name]] if name in self._built_in else sorted(self._installed[name])
        if others:
            raise InputError(f"Both {target} and {others[0]} provide the {self._kind} {name!r}. Uninstall one.")
        problem = f"The {self._kind} {name!r} cannot be loaded from {target}"
        try:
            found = resolve_name(target)
        except Exception as error:
            raise InputError(f"{problem} ({cause_of(error)}). Fix or reinstall its package.") from error
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(
                f"{problem}, which is not a subclass of recorder.{base.__name__}. Name one as MODULE:CLASS."
            )
        if missing := getattr(found, "__abstractmethods__", None):
            raise InputError(f"{problem}, which has no method `{min(missing)}`. Add it.")
        return found

    @cached_property
    def _installed(self) -> dict[str, set[str]]:
        from importlib.metadata import entry_points  # slow, and most profiles name only built-ins

        found: dict[str, set[str]] = {}
        for entry in entry_points(group=f"recorder.{self._kind}s"):
            found.setdefault(entry.name.lower(), set()).add(entry.value)
        return found


PROTOCOLS = Registry(
    "protocol",
    {
        "msgpack": "recorder.sources.protocols.maps:Msgpack",
        "json": "recorder.sources.protocols.maps:Json",
        "jpeg": "recorder.sources.protocols.cameras:BareJpeg",
        "video": "recorder.sources.protocols.cameras:BareJpeg",
        "multipart": "recorder.sources.protocols.multipart:Multipart",
        "gr00t-camera": "recorder.sources.protocols.cameras:Gr00tCamera",
        "lerobot-camera": "recorder.sources.protocols.cameras:LerobotCamera",
        "ros2": "recorder.sources.protocols.ros2.protocol:Ros2Messages",
        "mcap": "recorder.sources.protocols.mcap.protocol:McapMessages",
        "sonic-packed": "recorder.sources.protocols.maps:SonicPacked",
        "device": "recorder.sources.protocols.devices:DeviceMessages",
        "stored-image": "recorder.sources.protocols.stored_images:StoredImages",
        "described": "recorder.sources.protocols.maps:Msgpack",  # after `capture/describe.py` has read the description
    },
)
# By the scheme of a source's endpoint.
TRANSPORTS = Registry(
    "transport",
    {
        "tcp": "recorder.sources.transports.zeromq:ZeroMQ",
        "ipc": "recorder.sources.transports.zeromq:ZeroMQ",
        "camera": "recorder.sources.devices.camera:V4l2Camera",
        "realsense": "recorder.sources.devices.realsense:RealSense",
        "audio": "recorder.sources.devices.audio:Microphone",
        "ros2": "recorder.sources.transports.ros2.transport:Ros2Topic",
        "file": "recorder.sources.transports.recorded:RecordedStream",
    },
)
# The formats that `recorder import` reads. The first that claims a path reads it.
RECORDINGS = Registry(
    "recording",
    {
        "rosbag2": "recorder.sources.recordings.bags.rosbag2:Rosbag2",
        "rosbag1": "recorder.sources.recordings.bags.lone_files:Rosbag1",
        "mcap": "recorder.sources.recordings.bags.lone_files:LoneMcap",
        "robomimic": "recorder.sources.recordings.rows.robomimic:RobomimicFile",
        "aloha": "recorder.sources.recordings.rows.aloha:AlohaFile",
        "xr_teleoperate": "recorder.sources.recordings.rows.unitree:UnitreeFolder",
    },
)
