"""Turns the command's arguments into the sources to listen to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from recorder.errors import InputError, RecorderError
from recorder.meta.profile.rig import check_endpoint, names_transport
from recorder.plugins import TRANSPORTS
from recorder.sources.discovery import FoundSource
from recorder.sources.transports.base import Transport


def discover(places: Sequence[str]) -> list[list[FoundSource]]:
    """The sources that each place stands for. With no places, this machine's devices."""
    return [_named_sources(place) for place in places] or [list(_devices())]


def recording_paths(places: Sequence[str]) -> list[Path]:
    """Empty if the places are endpoints. A port stays a port, also beside a folder of that name."""
    paths = [Path(os.path.expanduser(place)) for place in places if _is_path(place)]  # noqa: PTH111
    if 0 < len(paths) < len(places):
        raise InputError(f"{paths[0]} is a path, and cannot be probed together with endpoints. Probe them in turn.")
    return paths


def _is_path(place: str) -> bool:
    if place.strip().isdecimal() or names_transport(place.strip()):
        return False
    return os.path.lexists(place) or bool(re.fullmatch(r"[^:=]*(/[^:]*|\.(mcap|db3|bag|hdf5|h5))", place))


def endpoint_of(place: str) -> str:
    place = place.strip()
    scheme, _, rest = place.partition(":")
    if names_transport(place) and scheme.lower() not in ("tcp", "ipc"):
        return f"{scheme.lower()}:{rest}"
    if place.removeprefix(":").isdecimal():
        place = f"127.0.0.1:{place.removeprefix(':')}"
    try:
        return check_endpoint(place if "://" in place else f"tcp://{place}")
    except ValueError as error:
        raise InputError(str(error)) from None


def _named_sources(place: str) -> list[FoundSource]:
    """`leader=5556` names what is there."""
    if not (named := re.fullmatch(r"(\w[\w.-]*)=(.+)", place.strip())):
        return _sources_at(endpoint_of(place))
    found = _sources_at(endpoint_of(named[2]))
    return [replace(each, name=f"{named[1]} {each.name}" if len(found) > 1 else named[1]) for each in found]


def _sources_at(endpoint: str) -> list[FoundSource]:
    kind: type[Transport] = TRANSPORTS.load(endpoint.partition(":")[0], Transport)
    return kind.discover(endpoint) or [FoundSource(endpoint, left_out="none was found")]


def _devices() -> Iterator[FoundSource]:
    for scheme in TRANSPORTS.names():
        try:
            if TRANSPORTS.load(scheme, Transport).IS_DEVICE:
                yield from _sources_at(f"{scheme}:")
        except RecorderError as error:  # one missing driver must not hide the other devices
            yield FoundSource(f"{scheme}:", left_out=str(error))
