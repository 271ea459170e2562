"""Cameras that send H.264 or HEVC, made by x264 and x265. Each picture has its number, and a texture that moves."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

import av
import cv2
import numpy as np

from recorder.media.bitstream.units import joined, split

from .pictures import numbered
from .scripted import EPOCH, Sender

SIZE = (100, 76)  # no whole number of blocks
FRAMES = 240
_TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 90, 1), np.uint8), (2000, 12))[..., None]


def picture(number):
    rgb = numbered(number, SIZE)
    rgb[-12:] = _TEXTURE[:, 5 * (number % 300) :][:, : SIZE[0]]
    return rgb


@dataclass(frozen=True)
class Video:
    codec: str = "h264"
    interval: int = 15
    params: str = ""
    pix_fmt: str = "yuv420p"
    colours: tuple = (2, 0)  # FFmpeg's numbers for the colour space and the range
    frames: int = FRAMES

    @property
    def packets(self):
        """(number, bytes) in decoding order."""
        return _encoded(self)

    @cached_property
    def pictures(self):
        """What a decoder makes of the whole stream."""
        decoder = av.CodecContext.create(self.codec, "r")
        frames = [frame for _, data in self.packets for frame in decoder.decode(av.Packet(data))]
        stated = {}
        if self.colours[0] == 1:  # av 15 ignores the frame's own tags
            stated = {"src_colorspace": "itu709", "dst_colorspace": "itu601"}
            stated["src_color_range"] = "JPEG" if self.colours[1] == 2 else "MPEG"
        return [frame.to_ndarray(format="rgb24", **stated) for frame in [*frames, *decoder.decode(None)]]

    def camera(self, hz=30, lost=(), change=lambda place, data: data, stamps="captured", **more):
        """`lost` are places in the stream. Stamps are of the frame that is `captured`, or of when it is `sent`."""

        def edit(t, fields):
            number, data = self.packets[place := round(t * hz)]
            stamp = {"t": EPOCH + number / hz} if stamps == "captured" and not more else {}
            return None if place in lost else fields | stamp | {"image": change(place, data), "n": place}

        return Sender(hz, is_camera=True, edit=edit, **more)


@cache
def _encoded(video):
    name = {"h264": "x264", "hevc": "x265"}[video.codec]
    usual = f"keyint={video.interval}:min-keyint={video.interval}:scenecut=0:bframes=0"
    quiet = ":log-level=none:pools=none:frame-threads=1" if name == "x265" else ""
    encoder = av.CodecContext.create(f"lib{name}", "w")
    (encoder.width, encoder.height), encoder.pix_fmt, encoder.time_base = SIZE, video.pix_fmt, Fraction(1, 25)
    encoder.colorspace, encoder.color_range = video.colours
    encoder.thread_count = 1
    encoder.options = {"preset": "veryfast", "crf": "18", f"{name}-params": f"{usual}{quiet}:{video.params}".strip(":")}
    space = {"dst_colorspace": "itu709"} if video.colours[0] == 1 else {}
    space |= {"dst_color_range": "JPEG"} if video.colours[1] == 2 else {}
    packets = []
    for number in range(video.frames):
        frame = av.VideoFrame.from_ndarray(picture(number), format="rgb24").reformat(format=video.pix_fmt, **space)
        frame.pts = number
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in [*packets, *encoder.encode(None)]]


def is_parameter_set(unit, codec):
    return unit[0] & 0x1F in (7, 8) if codec == "h264" else unit[0] >> 1 in (32, 33, 34)


def without_sets(data, codec):
    return joined([unit for unit in split(data) if not is_parameter_set(unit, codec)])


def untouched(episode, video, numbers, name="front"):
    """For each row, whether the file holds the camera's own slice."""
    sent = {number: split(data)[-1][2:] for number, data in video.packets}
    path = episode.dataset.file(episode.entry.videos[f"observation.images.{name}"].path)
    with av.open(str(path)) as file:
        stored = [bytes(packet) for packet in file.demux(video=0) if packet.size]
    return [data.endswith(sent[number]) for data, number in zip(stored, numbers, strict=True)]
