"""`camera:PATH`: a Video4Linux camera, read through FFmpeg."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import numpy as np

from recorder.errors import RecorderError
from recorder.meta.profile.rig import Source
from recorder.sources.devices import v4l2
from recorder.sources.devices.base import (
    DeviceTransport,
    DriverClock,
    UnpluggedError,
    VideoSettings,
    read_endpoint,
    send,
)
from recorder.sources.devices.modes import VideoMode, choose_mode
from recorder.sources.discovery import FoundSource
from recorder.sources.transports.driver_process import Outbox

_CAUSES = {
    errno.EACCES: "you may not use it. Run `sudo usermod -aG video $USER`, and log in again",
    errno.EBUSY: "another program or source is using it. Close that one",
    errno.ENOSPC: "its USB bus has no bandwidth left. Use another port, a smaller size or `format=mjpeg`",
}
_NO_CAMERA = "it is not a camera. `recorder probe` lists those that are"
_found_at: dict[Path, Path] = {}  # for each numbered node, the stable path of the camera that had it first


class CameraSettings(VideoSettings):
    format: Literal["mjpeg", "yuyv", "uyvy", "nv12", "yuv420", "rgb", "bgr", "grey"] | None = None


class V4l2Camera(DeviceTransport):
    SETTINGS = CameraSettings

    def __init__(self, source: Source, has_images: bool) -> None:
        device, mark, query = source.endpoint.partition(":")[2].partition("?")
        if device.strip():  # also here, because a driver that is restarted forgets
            source = source.model_copy(update={"endpoint": f"camera:{_pinned(device.strip())}{mark}{query}"})
        super().__init__(source, has_images)

    @classmethod
    def discover(cls, endpoint: str) -> list[FoundSource]:
        device, settings = read_endpoint(endpoint, CameraSettings)
        query = "".join(endpoint.partition("?")[1:])
        found = (_found(node, settings, query) for node in ([_path(device)] if device else v4l2.nodes(v4l2.DEVICES)))
        if device:
            return [next(found) or FoundSource(endpoint, left_out=_NO_CAMERA)]
        return [each for each in found if each and "RealSense" not in each.about]  # `realsense:` lists those

    @classmethod
    def drive(cls, source: Source, outbox: Outbox) -> None:
        device, settings = read_endpoint(source.endpoint, CameraSettings)
        path, clock = _pinned(device), DriverClock()
        try:
            if not v4l2.model(path):
                raise RecorderError(_NO_CAMERA)
            mode = _mode(path, settings)
            for stamp_s, image in _images(path, mode):
                if image is not None and (time_s := clock.unix_s(stamp_s)):
                    send(outbox, time_s, image=image, pixel_format=mode.format)
                outbox.alive()
        except OSError as error:
            raise _explained(error, path) from None


def _path(device: str) -> Path:
    return v4l2.DEVICES / f"video{device}" if device.isdecimal() else Path(device)


def _pinned(device: str) -> Path:
    """A camera that is plugged in again may get another number, and another camera may get its old one."""
    path = _path(device)
    if path not in _found_at and path.exists() and not path.is_symlink():
        _found_at[path] = v4l2.stable_path(path)
    return _found_at.get(path, path)


def _mode(path: Path, settings: CameraSettings) -> VideoMode:
    if not (modes := v4l2.modes(path, settings.size, settings.fps)):
        raise RecorderError("it sends neither MJPEG nor 8-bit YUV, RGB or grey. Send it with recorder.Publisher")
    return choose_mode(modes, settings.size, settings.fps, settings.format)


def _found(node: Path, settings: CameraSettings, query: str) -> FoundSource | None:
    model: str | None = ""
    try:
        if not (model := v4l2.model(node)):
            return None
        path = node if node.is_symlink() else v4l2.stable_path(node)
        about = f"{model}, {_mode(node, settings)}" + (f", now {node}" if path != node else "")
        return FoundSource(f"camera:{path}{query}", name=model.partition(":")[0], about=about)
    except (OSError, RecorderError) as error:
        cause = _explained(error, node) if isinstance(error, OSError) else error
        return FoundSource(f"camera:{node}{query}", about=model or "", left_out=str(cause))


def _explained(error: OSError, path: Path) -> RecorderError:
    if error.errno == errno.ENODEV or not path.exists():
        return UnpluggedError()
    return RecorderError(_CAUSES.get(error.errno or 0, f"its driver says: {error.strerror}. Plug it in again"))


def _images(path: Path, mode: VideoMode) -> Iterator[tuple[float, Any]]:
    """Each frame's stamp, and its JPEG or array as it came. The image is None if the driver marks it as damaged."""
    import av

    options = {"input_format": dict(v4l2.FORMATS.values())[mode.format], "video_size": "{}x{}".format(*mode.size)}
    options |= {"framerate": str(Fraction(mode.fps).limit_denominator(1001))} if mode.fps else {}
    try:
        with av.open(str(path), format="v4l2", options=options) as camera:
            if (size := ((sent := camera.streams.video[0]).width, sent.height)) != mode.size:
                raise RecorderError("it sends {}x{} when asked for {}x{}. Ask for that".format(*size, *mode.size))
            for packet in camera.demux():
                stamp_us, data = packet.pts, bytes(packet)
                del packet  # it holds one of the driver's buffers, which must go back before the camera is closed
                yield (stamp_us or 0) / 1e6, _image(data, mode) if data else None
    except av.FFmpegError as error:  # only some of these are OSErrors
        raise OSError(error.errno, error.strerror) from None


def _image(data: bytes, mode: VideoMode) -> Any:
    if mode.format == "mjpeg":
        return data
    (width, height), pixels = mode.size, np.frombuffer(data, np.uint8)
    return pixels.reshape((-1, width) if mode.format in ("nv12", "yuv420") else (height, width, -1))
