"""A rig whose messages are computed, not sent. They pass through the real receiver and builder, in no time at all."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import msgpack

from recorder.builder.episode import build_episode
from recorder.capture.streams.receiver import Receiver
from recorder.journal.records import Mark
from recorder.meta.ledger.records import new_id
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.writers.store import open_store
from recorder.writers.workspace.workspace import Workspace

from .pictures import jpeg, number_on, numbered

EPOCH = 1_800_000_000
WARM_UP_S = 3.004


@lru_cache(4096)
def picture(number):
    return jpeg(numbered(number))


@dataclass
class Sender:
    """Its functions take the true time, in seconds since the rig began. It sends that time in its picture or as `q`."""

    hz: float
    stamp: Callable = lambda t: EPOCH + t
    delay: Callable = lambda t: 0.002
    jitter_s: float = 0
    edit: Callable = lambda t, fields: fields  # returns None to lose the message
    is_camera: bool = False

    def messages(self, until_s, rng):
        arrival = 0
        for number in range(int(until_s * self.hz)):
            t = number / self.hz
            arrival = max(arrival, t + self.delay(t) + rng.uniform(0, self.jitter_s))
            fields = {"image": picture(number)} if self.is_camera else {"q": [t, -t], "force": [2 * t], "n": number}
            if fields := self.edit(t, fields | {"t": self.stamp(t)}):
                yield ns(arrival), [msgpack.packb(fields)]


def ns(seconds):
    return EPOCH * SECOND + round(seconds * SECOND)


def camera(hz=30, **more):
    return Sender(hz, is_camera=True, **more)


def changed(profile, changes):
    """`changes` maps dotted paths such as `cameras.front.latency_s` to values. None removes one."""
    typed = profile.model_dump(mode="json", exclude_defaults=True)
    for path, value in changes.items():
        *steps, last = path.replace("observation.", "observation/").split(".")
        place = typed
        for step in steps:
            place = place.setdefault(step.replace("/", "."), {})
        place.pop(last.replace("/", "."), None) if value is None else place.update({last.replace("/", "."): value})
    return Profile.model_validate(typed)


@dataclass
class ScriptedRig:
    senders: dict = field(default_factory=lambda: {"front": camera(), "arm": Sender(100)})
    changes: dict = field(default_factory=dict)
    seed: int = 0
    reports: list = field(default_factory=list)  # the builder's

    @property
    def profile(self):
        """A camera's source is called `<camera>_source`."""
        source = {"protocol": "msgpack", "time_field": "t"}
        plain = Profile(
            name="scripted",
            fps=30,
            sources={
                self._source(name): source | {"endpoint": f"tcp://127.0.0.1:{port}"}
                for port, name in enumerate(self.senders, 1)
            },
            cameras={n: {"source": self._source(n), "key": "image"} for n, s in self.senders.items() if s.is_camera},
            features={
                "observation.state": {"dtype": "float64", "parts": {"arm": {"source": "arm", "field": "q", "size": 2}}}
            },
        )
        return changed(plain, self.changes)

    def arrivals(self, until_s):
        rng = random.Random(self.seed)
        each = ((self._source(name), sender.messages(until_s, rng)) for name, sender in self.senders.items())
        return sorted((at, source, frames) for source, messages in each for at, frames in messages if at <= ns(until_s))

    def listen(self, seconds):
        """Returns the receiver, with the messages that it gave as `heard` and its complaints as `troubles`."""
        receiver = Receiver(self.profile, lambda trouble: receiver.troubles.append(trouble))
        receiver.troubles = []
        receiver.heard = [receiver.receive(source, frames, at) for at, source, frames in self.arrivals(seconds)]
        return receiver

    def record(self, root, seconds=2, reason=None, marks=(), task="task", post_roll_s=0.04):
        """`marks` are (seconds into the take, kind, name). Returns the take's record."""
        before, stop_s = self.listen(WARM_UP_S), WARM_UP_S + seconds
        header = before.take_header(new_id(), task, ns(WARM_UP_S), before.setup())
        heard = self.listen(stop_s + post_roll_s).heard
        needed = {m.received_ns for m in before.video_lead_in()}
        timed = [
            (m.received_ns, m) for m in heard if m and (m.received_ns > ns(WARM_UP_S - 1) or m.received_ns in needed)
        ]
        keys = [Mark(kind=kind, at_ns=ns(WARM_UP_S + at), name=name) for at, kind, name in marks]
        keys += [Mark(kind="stop", at_ns=ns(stop_s)), Mark(kind="verdict", at_ns=ns(stop_s), reason=reason)]
        items = [item for _, item in sorted([*timed, *((key.at_ns, key) for key in keys)], key=lambda pair: pair[0])]
        workspace, hook = Workspace(root), self.profile.hook
        with workspace.claim(), open_store(workspace, print) as store:
            batches = [items, [Mark(kind="end", at_ns=ns(stop_s))]]
            return build_episode(header, batches, store, self.reports.append, trusted_hook=hook).record

    def _source(self, name):
        return f"{name}_source" if self.senders[name].is_camera else name


def shown(episode, name="front"):
    return [number_on(frame) for frame in episode.frames(name)]


def skew_ms(episode, name="front", hz=30):
    """For each row, the true time of its state less that of its picture."""
    return [
        1000 * (t - number / hz)
        for t, number in zip(episode["observation.state"][:, 0], shown(episode, name), strict=True)
    ]
