import click

from recorder.extras import require_extra


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--bind", metavar="ADDRESS", help="HOST, PORT or HOST:PORT to publish on.  [default: 127.0.0.1:5590]")
@click.option("--jpeg", is_flag=True, help="Send colour as JPEG, for a recorder on another machine.  [default: raw]")
@click.option("--jpeg-quality", type=click.IntRange(1, 100), metavar="N", help="Implies --jpeg.  [default: 90]")
@click.argument("flags", metavar="--robot.type=... --teleop.type=... [FLAGS]", nargs=-1, type=click.UNPROCESSED)
def bridge(bind: str | None, jpeg: bool, jpeg_quality: int | None, flags: tuple[str, ...]) -> None:
    """Teleoperate a LeRobot robot, and publish it for `recorder record --profile lerobot`.

    This moves the robot. FLAGS are those of lerobot-teleoperate, with --fps=30 by default. Ctrl-C disconnects.
    """
    require_extra("lerobot", "lerobot", "datasets")

    from recorder.bridge.shutdown import ignore_output_errors
    from recorder.meta.profile.profile import load_profile
    from recorder.meta.user_input import explained

    ignore_output_errors()
    with explained("--bind"):
        profile = load_profile("lerobot").moved(places={"robot": bind.replace("*", "0.0.0.0")} if bind else None)

    from recorder.bridge.flags import parse_flags
    from recorder.bridge.loop import run_bridge

    run_bridge(parse_flags(flags), profile.sources["robot"].endpoint, jpeg_quality or (90 if jpeg else None))
