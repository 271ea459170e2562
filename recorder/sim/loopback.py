"""Binds the simulator's sockets to loopback only, so no other machine can reach them."""

import socket
from contextlib import suppress

import zmq

from recorder.errors import RecorderError
from recorder.sources.hosts import is_loopback

ANY_FREE_PORT = "tcp://127.0.0.1:*"
SEND_QUEUE = 100


def is_local(endpoint: str) -> bool:
    return endpoint.startswith("ipc://") or is_loopback(_host(endpoint))


def on_loopback(endpoint: str) -> str:
    """Returns a bindable endpoint with the same port on this machine."""
    if is_local(endpoint) and _host(endpoint) != "localhost":
        return endpoint
    return f"tcp://127.0.0.1:{endpoint.rpartition(':')[2]}"


def require_free(endpoint: str) -> None:
    """ZeroMQ would silently take over an ipc path that another process has bound."""
    if endpoint.startswith("ipc://"):
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):  # nobody listens
            probe.settimeout(1)
            probe.connect(endpoint.removeprefix("ipc://"))
            raise _in_use(endpoint)


def _in_use(endpoint: str) -> RecorderError:
    return RecorderError(f"{endpoint} is in use. Stop what publishes there, or choose another with --endpoint.")


def bind(publisher: zmq.Socket[bytes], endpoint: str) -> str:
    """Returns the bound endpoint, with the real port in place of `*`."""
    require_free(endpoint)
    publisher.linger = 0
    publisher.sndhwm = SEND_QUEUE
    publisher.ipv6 = endpoint.startswith("tcp://[")
    try:
        publisher.bind(endpoint)
    except zmq.ZMQError as error:
        if error.errno == zmq.EADDRINUSE:
            raise _in_use(endpoint) from None
        reason = zmq.strerror(error.errno or 0)
        raise RecorderError(f"Cannot publish on {endpoint}: {reason}. Change the endpoint in the profile.") from None
    return publisher.getsockopt_string(zmq.LAST_ENDPOINT)


def _host(endpoint: str) -> str:
    return endpoint.removeprefix("tcp://").rpartition(":")[0].lower()
