"""Each protocol's wire form, written apart from the decoders so that one checks the other."""

from collections.abc import Callable

import msgpack

from recorder.streams.sim.fields import Fields, Signal, Tick

Pack = Callable[[Tick], bytes]
Packer = Callable[[Fields, dict[str, Signal]], Pack]
"""From a source's fields and its JPEGs, by camera key, to the function that makes each payload."""


def _gr00t_camera(fields: Fields, jpegs: dict[str, Signal]) -> Pack:
    def pack(tick: Tick) -> bytes:
        images = {key: jpeg(tick) for key, jpeg in jpegs.items()}
        payload = fields.at(tick) | {"timestamps": dict.fromkeys(images, tick.stamp), "images": images}
        return bytes(msgpack.packb(payload))

    return pack


def _msgpack(fields: Fields, jpegs: dict[str, Signal]) -> Pack:
    for key, jpeg in jpegs.items():
        fields.add(key, jpeg)
    return lambda tick: bytes(msgpack.packb(fields.at(tick)))


PACKERS: dict[str, Packer] = {"gr00t-camera": _gr00t_camera, "msgpack": _msgpack}
