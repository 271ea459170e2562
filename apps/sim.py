import shlex
import signal
from contextlib import suppress

import click

from .common import options
from .common.printing import say
from .common.values import Number

LONGEST_RUN_S = 365 * 24 * 3600


@click.command()
@options.profile(default="demo", show_default=True, help="The rig to stand in for.")
@options.host
@options.endpoints
@click.option("--seed", default=0, show_default=True, help="Sets the places of the cube and the bin, and the pace.")
@click.option("--seconds", type=Number(0, LONGEST_RUN_S), metavar="SECONDS", help="Stop after this long.")
def sim(profile: str, host: str | None, endpoints: dict[str, str], seed: int, seconds: float | None) -> None:
    """Publish what a profile expects, from a simulated arm, on this machine only."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # SIGINT too, as a shell ignores it for jobs in the background
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _publish(profile, host, endpoints, seed, seconds)


def _publish(profile: str, host: str | None, endpoints: dict[str, str], seed: int, seconds: float | None) -> None:
    from recorder.meta.profile.profile import load_profile
    from recorder.meta.user_input import explained
    from recorder.sim.simulator import Simulator

    written = load_profile(profile)
    with explained("The command line"):
        rig = written.moved(host, endpoints)
    with Simulator(rig, seed=seed) as simulator:
        lines = [f"Simulating {simulator.profile.name}:"]
        for feed in simulator.feeds:
            topic = f", topic {feed.topic!r}" if feed.topic else ""
            cameras = f", cameras {', '.join(feed.cameras)}" if feed.cameras else ""
            lines.append(f"  {', '.join(feed.sources)}: {feed.endpoint}, {feed.protocol}, {feed.hz} Hz{topic}{cameras}")
        if remote := simulator.remote_sources:
            lines.append(f"{', '.join(remote)} would be on another host, but the simulator binds only this machine.")
        words = ["recorder", "record", "DIR", "--profile", profile]
        for name, source in simulator.profile.sources.items():
            if source.endpoint != written.sources[name].endpoint.replace("//localhost:", "//127.0.0.1:"):
                words += ["--endpoint", f"{name}={source.endpoint}"]
        if rig.controls.zmq_keys != written.controls.zmq_keys:
            words += ["--endpoint", f"keys={rig.controls.zmq_keys}"]
        command = shlex.join([*words, "--task", options.DEMO_TASK])
        say(*lines, "Record it from another terminal:", f"  {command}", "Ctrl-C stops the simulator.")
        simulator.wait(seconds)
