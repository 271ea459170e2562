"""A transport for a sensor that sends UDP datagrams to this machine: `endpoint: udp://ADDRESS:PORT`."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from recorder import Transport


class Udp(Transport):
    def __init__(self, source, has_images):
        address = urlsplit(source.endpoint)
        self.pollable = socket.socket(type=socket.SOCK_DGRAM)
        self.pollable.bind((address.hostname, address.port))
        self.pollable.setblocking(False)

    def receive(self, now, at_most):
        messages = []
        with suppress(BlockingIOError):
            while len(messages) < at_most:
                messages.append(([self.pollable.recv(65536)], now()))
        return messages

    def close(self):
        self.pollable.close()
