"""The messages of a video camera that a take needs from before its start."""

from __future__ import annotations

from collections import deque

from recorder.journal.records import RawMessage
from recorder.sources.clocks import SECOND
from recorder.sources.video import SetName, VideoStream

_MARGIN_NS = SECOND  # frames this old can still be decoded


class VideoLeadIn:
    """Reaches back to a keyframe, and to the messages that brought the parameter sets, however long ago."""

    def __init__(self) -> None:
        self._recent: deque[tuple[RawMessage, list[SetName]]] = deque()
        self._keyframes_ns: deque[int] = deque()
        self._unbroken_ns = 0
        self._with_sets: dict[SetName, RawMessage] = {}

    def add(self, message: RawMessage, stream: VideoStream) -> None:
        """Call this after `stream` has read the message."""
        keyframes, oldest_ns = self._keyframes_ns, message.received_ns - _MARGIN_NS
        self._recent.append((message, stream.sets_sent))
        if stream.is_keyframe:
            keyframes.append(message.received_ns)
        while len(keyframes) > 1 and keyframes[1] <= oldest_ns:
            keyframes.popleft()
        if not stream.problem:
            self._unbroken_ns = message.received_ns
        elif self._unbroken_ns < oldest_ns:
            keyframes.clear()
        while self._recent[0][0].received_ns < min(oldest_ns, keyframes[0] if keyframes else oldest_ns):
            old, names = self._recent.popleft()
            self._with_sets.update(dict.fromkeys(names, old))

    def messages(self) -> list[RawMessage]:
        """One may be listed twice."""
        return [*self._with_sets.values(), *(message for message, _ in self._recent)]
