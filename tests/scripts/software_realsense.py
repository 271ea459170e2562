"""As `sitecustomize`, this puts a software device of librealsense's own into every context that is made.

It is plugged in while the file that REALSENSE_PLUG names exists. A red square stands 0.2 m away, before a wall at 1 m.
Its depth is in tenths of a millimetre, as a D405's, and has a wider view than its colour, so it needs aligning.
"""

import os
import sys
import threading
import time
from pathlib import Path

WIDTH, HEIGHT, FPS, UNIT_M = 320, 240, 30, 0.0001


def stream(rs, kind, pixels, bytes_a_pixel, focal_length):
    lens, video = rs.intrinsics(), rs.video_stream()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = WIDTH, HEIGHT, focal_length, focal_length, 160, 120
    lens.model, lens.coeffs = rs.distortion.brown_conrady, [0] * 5
    video.type, video.fmt, video.bpp, video.uid, video.index = kind, pixels, bytes_a_pixel, bytes_a_pixel, 0
    video.width, video.height, video.fps, video.intrinsics = WIDTH, HEIGHT, FPS, lens
    return video


def play(rs, device, sensors, profiles, plug):
    import numpy as np

    depth, colour = np.full((HEIGHT, WIDTH), 10_000, np.uint16), np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    depth[100:140, 140:180], colour[80:160, 120:200, 0] = 2000, 255
    while plug.exists():
        time.sleep(1 / FPS - time.time() % (1 / FPS))
        number = round(time.time() * FPS)
        colour[:20] = number % 30 * 8
        depth[HEIGHT // 2, 90] = 5000 + number % 30 * 100
        for sensor, profile, image in zip(sensors, profiles, (depth, colour), strict=True):
            frame = rs.software_video_frame()
            frame.bpp, frame.stride = image.strides[1], image.strides[0]
            frame.profile, frame.depth_units = profile.as_video_stream_profile(), UNIT_M
            frame.pixels = image
            frame.timestamp, frame.domain = (number - 1) * 1000 / FPS, rs.timestamp_domain.global_time
            frame.frame_number = number % 2**30
            sensor.on_video_frame(frame)


def install(rs, plug):
    make_context, kept = rs.context, []  # a context forgets a software device that no list holds

    def context():
        made = make_context({"dds": False})
        if plug.exists():
            device = rs.software_device()
            device.register_info(rs.camera_info.serial_number, "123456")
            device.register_info(rs.camera_info.name, "RealSense D405")
            sensors = device.add_sensor("Depth"), device.add_sensor("Color")
            sensors[0].add_read_only_option(rs.option.depth_units, UNIT_M)
            profiles = (
                sensors[0].add_video_stream(stream(rs, rs.stream.depth, rs.format.z16, 2, 150)),
                sensors[1].add_video_stream(stream(rs, rs.stream.color, rs.format.rgb8, 3, 300)),
            )
            same_place = rs.extrinsics()
            same_place.rotation, same_place.translation = [1, 0, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0]
            profiles[0].register_extrinsics_to(profiles[1], same_place)
            device.create_matcher(rs.matchers.default)
            made.set_devices_changed_callback(lambda change: kept.append((device, change.get_new_devices())))
            device.add_to(made)
            if sys.argv[0] == "-c":  # the driver's process
                threading.Thread(target=play, args=(rs, device, sensors, profiles, plug), daemon=True).start()
        return made

    rs.context = context


if any("realsense" in argument.lower() or argument == "probe" for argument in sys.orig_argv[2:5]):
    import pyrealsense2

    install(pyrealsense2, Path(os.environ["REALSENSE_PLUG"]))
