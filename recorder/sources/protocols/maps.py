"""Protocols whose message is one map of fields."""

from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import unpack_json, unpack_msgpack, unpack_packed


class Msgpack(WireProtocol):
    decode = staticmethod(unpack_msgpack)


class Json(WireProtocol):
    decode = staticmethod(unpack_json)


class SonicPacked(WireProtocol):
    decode = staticmethod(unpack_packed)

    def hints(self, fields: Fields) -> Hints:
        return Hints(skipped=["v"])
