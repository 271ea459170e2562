import shlex
import signal
from contextlib import suppress

import click

from .common import options
from .common.printing import say
from .common.values import FiniteFloat

LONGEST_RUN_S = 365 * 24 * 3600


@click.command()
@options.profile(default="demo", show_default=True, help="The rig to simulate.")
@options.host
@options.endpoints
@click.option("--seed", default=0, show_default=True, help="Sets the cube's and bin's positions, and the speed.")
@click.option("--seconds", type=FiniteFloat(0, LONGEST_RUN_S), metavar="SECONDS", help="Stop after this long.")
def sim(profile: str, host: str | None, endpoints: dict[str, str], seed: int, seconds: float | None) -> None:
    """Publish what a profile expects, from a simulated arm, on this machine only."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs with SIGINT ignored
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
        for each in simulator.publications:
            topic = f", topic {each.topic!r}" if each.topic else ""
            cameras = f", cameras {', '.join(each.cameras)}" if each.cameras else ""
            sent = f"{each.protocol}, {round(each.hz, 1):g} Hz{topic}{cameras}"
            lines.append(f"  {', '.join(each.sources)}: {each.endpoint}, {sent}")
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
