"""Sends state and images from your own code to `recorder record --profile publisher`. See docs/how-to/rigs.md."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgpack
import numpy as np
import simplejpeg
import zmq

from recorder.errors import InputError, RecorderError
from recorder.meta.format.arrays import Array, as_array, dtype_for, fits
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.profile.rig import Dtype
from recorder.meta.user_input import explained
from recorder.sources.description import COUNTER, LAYOUT, MAIN_TOPIC, TIME, TOPIC, Description, TopicDescription
from recorder.sources.protocols.payloads import pack_array

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5590"
_QUEUED_MESSAGES = 120  # for a recorder that is slow; beyond that ZeroMQ drops them, and the recorder counts the loss
_FIRST_DESCRIPTION_S = 1.0  # the wait for every topic to be sent once
_DESCRIPTION_EVERY_S = 0.25
_LATEST_STAMP_S = 2**63 / 1e9


class Publisher:
    """Sends state and images from your own code to `recorder record --profile publisher`.

    It never waits for a recorder that is slow or absent. `send` may be called from several threads.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        *,
        fps: int = 30,
        names: Mapping[str, Sequence[str]] | None = None,
        dtypes: Mapping[str, str] | None = None,
        robot_type: str | None = None,
        jpeg_quality: int | None = None,
        topics: Sequence[str] = (),
    ) -> None:
        """`fps` is the dataset's rate, `names` names each feature's values, and `jpeg_quality` compresses images.

        `dtypes` gives a feature's type in the dataset, where it is not to follow from the first value sent.
        List the `topics` if one may start over a second late. A recorder then waits until each has been sent.
        """
        if jpeg_quality is not None and not 1 <= jpeg_quality <= 100:
            raise InputError(f"jpeg_quality is from 1 to 100, not {jpeg_quality}.")
        for key, dtype in (dtypes or {}).items():
            if dtype not in get_args(Dtype):
                raise InputError(f"dtypes: {key!r} is {dtype!r}. Choose from {', '.join(get_args(Dtype))}.")
        with explained("Publisher"):
            self._description = Description(fps=fps, robot_type=robot_type, topics={MAIN_TOPIC: TopicDescription()})
        self._description.topics.clear()
        self._names = {key: list(each) for key, each in (names or {}).items()}
        self._dtypes = dict(dtypes or {})
        self._jpeg_quality = jpeg_quality
        self._awaited = {topics} if isinstance(topics, str) else set(topics)
        self._shapes: dict[str, dict[str, str]] = {}
        self._layout = 0
        self._counts: Counter[str] = Counter()
        self._describe_at: float | None = None
        self._lock = threading.Lock()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        self._socket.setsockopt(zmq.SNDHWM, _QUEUED_MESSAGES)
        self._socket.setsockopt(zmq.LINGER, 0)
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise RecorderError(f"Cannot publish on {endpoint}: {error.strerror}. Choose another address.") from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def send(self, values: Mapping[str, Any], *, captured_at: float | None = None, topic: str = MAIN_TOPIC) -> None:
        """Publishes features, and images: uint8 RGB or grey, or uint16 depth. The caller may reuse its arrays.

        `captured_at` is in seconds, on one clock for all topics; by default it is now. Use one topic for each
        rate, and send the same names and shapes on it every time.
        """
        stamp = time.time() if captured_at is None else float(captured_at)
        if not 0 <= stamp < _LATEST_STAMP_S:
            raise InputError(f"captured_at is {stamp:g}. Give it in seconds, as time.time() does.")
        arrays = {key.removeprefix(IMAGE_PREFIX): _array(key, value) for key, value in values.items()}
        fields = {key: self._encode(array) for key, array in arrays.items()}
        with self._lock:
            if self._socket.closed:
                raise RecorderError("This publisher is closed. Make a new Publisher.")
            self._check_types(values, arrays)
            self._check(topic, arrays)
            fields |= {TIME: stamp, COUNTER: self._counts[topic], LAYOUT: self._layout}
            self._counts[topic] += 1
            self._socket.send_multipart([topic.encode(), msgpack.packb(fields)], copy=False)
            self._describe()

    def close(self) -> None:
        """Closes the socket. Leaving a `with` block does the same."""
        with self._lock:
            self._context.destroy()

    def __enter__(self) -> Publisher:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _encode(self, array: Array) -> Any:
        if not _is_image(array):
            return array.ravel().tolist()
        array = np.ascontiguousarray(array)
        if self._jpeg_quality and array.dtype == np.uint8:
            array = np.atleast_3d(array)
            space, subsampling = ("RGB", "420") if array.shape[2] == 3 else ("GRAY", "Gray")
            return simplejpeg.encode_jpeg(array, self._jpeg_quality, space, subsampling)
        return pack_array(array)

    def _check_types(self, values: Mapping[str, Any], arrays: dict[str, Array]) -> None:
        for key, array in arrays.items():
            if not _is_image(array):
                dtype = self._dtypes.get(key) or self._dtypes.setdefault(key, dtype_for(values[key], array))
                if not dtype.startswith("float") and not fits(array, dtype):
                    raise InputError(
                        f"{key!r} is recorded as {dtype}, which cannot hold {array.tolist()!r:.60}. "
                        f"Give the Publisher its type, such as `dtypes={{{key!r}: 'float64'}}`."
                    )

    def _check(self, topic: str, arrays: dict[str, Array]) -> None:
        shapes = {key: f"{a.dtype} {a.shape}" if _is_image(a) else str(a.shape) for key, a in arrays.items()}
        if topic not in self._shapes:
            self._learn(topic, arrays)
            self._shapes[topic] = shapes
        if shapes != (first := self._shapes[topic]):
            key = next(key for key in first | shapes if first.get(key) != shapes.get(key))
            raise InputError(
                f"{key!r} was {first.get(key, 'absent')} and is now {shapes.get(key, 'absent')} on topic {topic!r}. "
                "Send the same shapes every time. Give data with another rate its own `topic=`."
            )

    def _learn(self, topic: str, arrays: dict[str, Array]) -> None:
        content: dict[str, dict[str, Any]] = {"features": {}, "cameras": {}}
        for key, array in arrays.items():
            names = self._names.get(key)
            if any(key in shapes for shapes in self._shapes.values()):
                raise InputError(f"{key!r} is already sent on another topic. Send it on one topic only.")
            if _is_image(array):
                content["cameras"][key] = {"is_depth": array.dtype != np.uint8}
            elif names and len(names) != array.size:
                raise InputError(f"{key!r} has {array.size} values but {len(names)} names. Correct `names`.")
            else:
                content["features"][key] = {"dtype": self._dtypes[key], "size": array.size, "names": names}
        with explained("Publisher.send"):
            topics = self._description.topics | {topic: content}
            self._description = Description.model_validate(dict(self._description) | {"topics": topics})
        self._layout = self._description.layout()
        self._awaited.discard(topic)

    def _describe(self) -> None:
        now = time.monotonic()
        self._describe_at = self._describe_at or now + _FIRST_DESCRIPTION_S
        if now >= self._describe_at and not self._awaited:
            self._describe_at = now + _DESCRIPTION_EVERY_S
            self._socket.send_multipart([TOPIC.encode(), msgpack.packb(self._description.model_dump())])


def _array(key: str, value: Any) -> Array:
    array = as_array(value, key)
    looks_like_image = key.startswith(IMAGE_PREFIX) or (array.ndim >= 2 and min(array.shape[:2]) > 16)
    if (looks_like_image or _is_image(array)) and not (_is_image(array) and array.shape[2:] in ((), (1,), (3,))):
        raise InputError(
            f"{key!r} is {array.dtype} {array.shape}. An image is uint8 (H, W, 3) or (H, W), or uint16 depth."
        )
    return array


def _is_image(array: Array) -> bool:
    return array.ndim >= 2 and array.dtype in (np.uint8, np.uint16)
