"""A protocol for a sensor whose messages are lines of text: `SECONDS,VALUE,VALUE,...`."""

from recorder import WireProtocol


class Csv(WireProtocol):
    def decode(self, payload):
        seconds, *values = map(float, bytes(payload).split(b","))
        return {"time": seconds, "values": values}
