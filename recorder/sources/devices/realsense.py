"""`realsense:SERIAL`: a RealSense camera's colour, and its depth as the colour camera would see it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from recorder.errors import RecorderError
from recorder.extras import require_extra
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

_WAIT_MS = 250
_SILENT_WAITS = 16  # the first frames take seconds
_MODELS = {"brown_conrady": "plumb_bob", "kannala_brandt4": "equidistant"}  # ROS's names for the same formulas


class RealSenseSettings(VideoSettings):
    depth: bool = True


class RealSense(DeviceTransport):
    SETTINGS = RealSenseSettings
    HUNG_AFTER_S = 15  # its library takes seconds to start or stop a camera

    def __init__(self, source: Source, has_images: bool) -> None:
        require_extra("realsense", "pyrealsense2")
        super().__init__(source, has_images)

    @classmethod
    def discover(cls, endpoint: str) -> list[FoundSource]:
        serial, _ = read_endpoint(endpoint, RealSenseSettings)
        if serial:
            return [FoundSource(endpoint, name="realsense", about="a RealSense camera")]
        try:
            require_extra("realsense", "pyrealsense2")
        except RecorderError:
            if any("RealSense" in v4l2.listed_name(node) for node in v4l2.nodes(v4l2.DEVICES)):
                raise
            return []
        try:
            import pyrealsense2 as rs

            models = {each: device.get_info(rs.camera_info.name) for each, device in _devices(rs, rs.context()).items()}
        except (ImportError, RuntimeError) as error:
            raise RecorderError(f"its library says: {error}") from None
        query = "".join(endpoint.partition("?")[1:])
        return [FoundSource(f"realsense:{each}{query}", "realsense", model) for each, model in models.items()]

    @classmethod
    def drive(cls, source: Source, outbox: Outbox) -> None:
        import pyrealsense2 as rs

        serial, settings = read_endpoint(source.endpoint, RealSenseSettings)
        context = rs.context()
        if not (device := _devices(rs, context).get(serial)):
            raise UnpluggedError
        try:
            pipeline = rs.pipeline(context)
            pipeline.start(_config(rs, device, serial, settings))
            try:
                _record(rs, pipeline, settings.depth, outbox)
            finally:
                with suppress(RuntimeError):
                    pipeline.stop()
        except RuntimeError as error:
            if serial not in _devices(rs, rs.context()):
                raise UnpluggedError from None
            raise RecorderError(f"its library says: {' '.join(str(error).split())}") from None


def _devices(rs: Any, context: Any) -> dict[str, Any]:
    serial = rs.camera_info.serial_number
    return {
        device.get_info(serial): device
        for device in context.query_devices()
        if device.supports(serial) and device.get_info(rs.camera_info.name) != "Platform Camera"  # any webcam
    }


def _config(rs: Any, device: Any, serial: str, settings: RealSenseSettings) -> Any:
    profiles = [profile for sensor in device.query_sensors() for profile in sensor.get_stream_profiles()]

    def modes(stream: Any, pixels: Any) -> list[VideoMode]:
        videos = (p.as_video_stream_profile() for p in profiles if (p.stream_type(), p.format()) == (stream, pixels))
        return [VideoMode(stream.name, (video.width(), video.height()), video.fps()) for video in videos]

    colours, depths = modes(rs.stream.color, rs.format.rgb8), modes(rs.stream.depth, rs.format.z16)
    colours = [mode for mode in colours if not settings.depth or any(mode.fps == depth.fps for depth in depths)]
    if not colours:
        raise RecorderError("it has no colour camera, or none with depth. Try `?depth=off`")
    colour, config = choose_mode(colours, settings.size, settings.fps), rs.config()
    config.enable_device(serial)
    config.enable_stream(rs.stream.color, *colour.size, rs.format.rgb8, colour.fps)
    if settings.depth:
        sizes = (depth.size for depth in depths if depth.fps == colour.fps)
        nearest = min(sizes, key=lambda size: abs(size[0] - colour.size[0]) + abs(size[1] - colour.size[1]))
        config.enable_stream(rs.stream.depth, *nearest, rs.format.z16, colour.fps)
    return config


def _record(rs: Any, pipeline: Any, has_depth: bool, outbox: Outbox) -> None:
    clock, align, silent, last = DriverClock(), rs.align(rs.stream.color), 0, None
    while silent < _SILENT_WAITS:
        outbox.alive()
        has_come, frames = pipeline.try_wait_for_frames(_WAIT_MS)
        colour = frames.get_color_frame() if has_come else None
        # The pipeline repeats the last colour frame beside each new depth frame.
        if not colour or colour.get_frame_number() == last or (has_depth and not frames.get_depth_frame()):
            silent += 1
            continue
        silent, last = 0, colour.get_frame_number()
        if time_s := clock.unix_s(colour.get_timestamp() / 1000):
            fields = {"image": np.asarray(colour.get_data()), "intrinsics": _intrinsics(colour)}
            if has_depth and _are_together(colour, frames.get_depth_frame()):
                depth = align.process(frames).get_depth_frame()
                fields |= {"depth": np.asarray(depth.get_data()), "depth_unit_m": round(depth.get_units(), 9)}
            send(outbox, time_s, **fields)
    raise RuntimeError("no frames come. Check its cable, and use a USB 3 port")


def _are_together(colour: Any, depth: Any) -> bool:
    """False for an old depth frame, which the pipeline also repeats."""
    if colour.get_frame_timestamp_domain() != depth.get_frame_timestamp_domain():
        return True
    return bool(abs(colour.get_timestamp() - depth.get_timestamp()) < 1000 / colour.get_profile().fps())


def _intrinsics(frame: Any) -> dict[str, Any]:
    lens = frame.get_profile().as_video_stream_profile().get_intrinsics()
    model = _MODELS.get(lens.model.name, lens.model.name)
    centre = {"fx": lens.fx, "fy": lens.fy, "cx": lens.ppx, "cy": lens.ppy}
    return centre | {"width": lens.width, "height": lens.height, "model": model, "distortion": list(lens.coeffs)}
