"""A recording that lies in one file of messages, or in several that follow each other."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.errors import InputError
from recorder.meta.profile.rig import Source
from recorder.sources.discovery import FoundSource
from recorder.sources.recordings.bags.channels import endpoint_of, found_sources, plain_endpoint, schema_for
from recorder.sources.recordings.bags.compression import ZSTD_START, decompress_message
from recorder.sources.recordings.bags.metadata import OUTCOMES, record_entries
from recorder.sources.recordings.bags.storage import BagChannel, Storage, UnreadableError
from recorder.sources.recordings.base import OUTCOME_KEYS, TASK_KEYS, RecordedMessage, Recording
from recorder.sources.schemas import SchemaFrame
from recorder.text import canonical, printable

if TYPE_CHECKING:
    from recorder.sources.recordings.bags.simulated_time import SimulatedTime

_MOST_NOTES = 20
_MOST_HELD = 2  # files; the start of a bag is read most often
_LATEST_NS = 2**63 - 1


class Bag(Recording):
    _held: dict[Path, Storage] | None = None
    _found: list[FoundSource] | None = None

    @staticmethod
    @abstractmethod
    def open_storage(path: Path, note: Callable[[str], None]) -> Storage: ...

    def storage_files(self) -> list[Path]:
        """In order of time. Some may be missing."""
        return [self.path]

    def sources(self) -> list[FoundSource]:
        channels: dict[tuple[BagChannel, bool], None] = {}
        times_ns: list[int] = []
        for storage in self._storages():
            with self._closing(storage):
                times_ns += [time_ns for chunk in storage.chunks for time_ns in (chunk.start_ns, chunk.end_ns)]
                used = storage.used_channels()
                channels |= {(channel, number in used): None for number, channel in storage.channels.items()}
        self.seconds = (max(times_ns) - min(times_ns)) / 1e9 if times_ns else None
        self._found = found_sources(channels)
        return self._found

    def messages(self, sources: Mapping[str, Source]) -> Iterator[RecordedMessage]:
        names: dict[str, list[str]] = {}
        for name, source in sources.items():
            names.setdefault(plain_endpoint(source.endpoint), []).append(name)
        simulated = self._simulated
        for message in self._logged(names):
            yield message._replace(received_ns=simulated.at(message.received_ns)) if simulated else message

    def arrival_at(self, log_ns: int) -> int:
        return self._simulated.at(log_ns) if self._simulated else log_ns

    @contextmanager
    def held_open(self) -> Iterator[None]:
        """Opening may decompress or scan a whole file."""
        self._held = held = dict[Path, Storage]()
        try:
            yield
        finally:
            self._held = None
            for storage in held.values():
                storage.close()

    def task(self) -> str | None:
        return next((text for key in TASK_KEYS if (text := canonical(self._entries.get(key, "")))), None)

    def succeeded(self) -> bool | None:
        texts = (self._entries.get(key, "").strip().lower() for key in OUTCOME_KEYS)
        return next((OUTCOMES[text] for text in texts if text in OUTCOMES), None)

    def read_metadata(self) -> dict[str, str]:
        with self._closing(next(self._storages())) as storage:
            return record_entries(storage.metadata())

    def note(self, file: Path, problem: str) -> None:
        text = printable(problem if file == self.path else f"{file.name}: {problem}")
        if text not in self.damage and len(self.damage) < _MOST_NOTES:
            self.damage.append(text)

    @cached_property
    def _entries(self) -> dict[str, str]:
        return self.read_metadata()

    @cached_property
    def _simulated(self) -> SimulatedTime | None:
        from recorder.sources.recordings.bags.simulated_time import CLOCK_ENDPOINT, SimulatedTime  # loads a decoder

        found = self._found or self.sources()
        if not any(each.endpoint == CLOCK_ENDPOINT and each.about.endswith("/Clock") for each in found):
            return None
        simulated = SimulatedTime(self._logged({CLOCK_ENDPOINT: ["clock"]}))
        others = {each.endpoint: [each.endpoint] for each in found if not each.left_out}
        return simulated if simulated.is_used_by(self._logged(others)) else None

    def _logged(self, names: Mapping[str, list[str]]) -> Iterator[RecordedMessage]:
        """With their log times. `names` has the sources of each endpoint."""
        latest_ns = 0
        for message in _joined(self._messages_in(storage, names) for storage in self._storages()):
            if message.received_ns < latest_ns:
                self.note(self.path, "some messages are out of order")
                continue
            latest_ns = message.received_ns
            yield message

    def _opened(self, file: Path) -> Storage:
        storage = (self._held or {}).get(file) or self.open_storage(file, partial(self.note, file))
        if self._held is not None and len(self._held) < _MOST_HELD:
            self._held[file] = storage
        return storage

    def _closing(self, storage: Storage) -> AbstractContextManager[Storage]:
        return nullcontext(storage) if storage in (self._held or {}).values() else closing(storage)

    def _storages(self) -> Iterator[Storage]:
        """The caller closes each. Raises if no file can be read."""
        is_any_read = False
        for file in self.storage_files():
            try:
                storage = self._opened(file)
            except UnreadableError as error:
                self.note(file, str(error))
            except OSError as error:
                if not isinstance(error, FileNotFoundError):  # another try may succeed, so it is no damage
                    raise InputError(f"{file} cannot be read ({error.strerror}). Check it and its disk.") from None
                self.note(file, "it is missing")
            else:
                is_any_read = True
                yield storage
        if not is_any_read:
            cause = self.damage[0] if self.damage else "it has no file of messages"
            raise InputError(f"{self.path} cannot be read: {cause}. Copy it again from where it was recorded.")

    def _messages_in(self, storage: Storage, names: Mapping[str, list[str]]) -> Iterator[RecordedMessage]:
        with self._closing(storage):
            wanted: dict[int, tuple[SchemaFrame, list[str]]] = {}
            for number in storage.used_channels() & storage.channels.keys():
                channel = storage.channels[number]
                if own := names.get(endpoint_of(channel)):
                    if isinstance(schema := schema_for(channel), str):
                        raise InputError(f"{channel.topic} in {self.path} cannot be read: {schema}.")
                    wanted[number] = schema, own
            for log_ns, number, data in storage.in_order(wanted):
                schema, own = wanted[number]
                try:
                    if not 0 <= log_ns <= _LATEST_NS:
                        raise UnreadableError("a message has no valid time")
                    if schema.message_encoding == "cdr" and data[:4] == ZSTD_START:  # CDR itself starts with a zero
                        data = decompress_message(data)
                except UnreadableError as error:
                    storage.note(str(error))
                    continue
                for name in own:
                    yield RecordedMessage(name, [schema, data], log_ns)


def _joined(files: Iterator[Iterator[RecordedMessage]]) -> Iterator[RecordedMessage]:
    """A file's last messages may be later than the next file's first, so two are open at a time."""
    earlier: Iterator[RecordedMessage] = iter(())
    for later in files:
        earlier = yield from _until_first_ends(earlier, later)
    yield from earlier


def _until_first_ends(
    first: Iterator[RecordedMessage], second: Iterator[RecordedMessage]
) -> Generator[RecordedMessage, None, Iterator[RecordedMessage]]:
    """Merges them, and returns the rest of the second."""
    waiting = next(second, None)
    for message in first:
        while waiting and waiting.received_ns < message.received_ns:
            yield waiting
            waiting = next(second, None)
        yield message
    return chain([waiting] if waiting else [], second)
