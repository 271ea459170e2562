"""Arguments that several commands take."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from recorder.capture.signals import StopSignals
from recorder.meta.profile.built_in import built_in_profiles

from .values import FORMAT, LISTENING_PORT, PATH, user_path

if TYPE_CHECKING:
    from recorder.meta.profile.profile import Profile

DEMO_TASK = "Put the red cube in the blue bin"

folder = click.argument("folder", metavar="DIR", type=PATH)
WHERE: dict[str, Any] = {
    "metavar": "EXPR",
    "help": "Only takes that meet this SQL condition: \"operator = 'ana' AND seconds > 5\".",
}
where = click.option("--where", **WHERE)
json_output = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
row_rate = click.option(
    "--rate",
    type=click.IntRange(1, 1000),
    metavar="HZ",
    help="Rows a second, for files that state no rate, such as ALOHA's.",
)


def profile_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in built_in_profiles() if name.startswith(typed)]


def profile_names_or_files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offers files only if no name matches, because bash drops the names when it is also asked for files."""
    names = profile_names(context, parameter, typed)
    return [CompletionItem(name) for name in names] or [CompletionItem(typed, type="file")]


def profile(**settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--profile", metavar="NAME_OR_FILE", type=user_path, shell_complete=profile_names_or_files, **settings
    )


def catch_stop_signals() -> StopSignals:
    """Catches stop signals until the command ends. Call it first, before the command's slow imports."""
    return click.get_current_context().with_resource(StopSignals())


def live_page(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the --web options, and passes `web` to the command: (host, port), or None."""

    @click.option("--web", is_flag=True, help="Serve a live page, with the cameras and the operator's buttons.")
    @click.option(
        "--web-host",
        metavar="ADDRESS",
        help="The page's address. Use 0.0.0.0 to reach it from a phone.  [default: 127.0.0.1]",
    )
    @click.option(
        "--web-port", type=LISTENING_PORT, metavar="PORT", help="The page's port. 0 picks a free one.  [default: 8421]"
    )
    @wraps(command)
    def serving(web: bool, web_host: str | None, web_port: int | None, **arguments: Any) -> None:
        address = web_host or "127.0.0.1", 8421 if web_port is None else web_port
        command(web=address if web or web_host or web_port is not None else None, **arguments)

    return serving


def pairs(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Click callback that turns a repeated KEY=VALUE option into a dict."""
    for pair in given:
        if "=" not in pair[1:]:
            raise click.BadParameter(f"write {pair!r} as KEY=VALUE.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in given)}


host = click.option("--host", metavar="HOST", help="The host of all sources.  [default: the profile's]")
endpoints = click.option(
    "--endpoint",
    "endpoints",
    multiple=True,
    metavar="SOURCE=ADDRESS",
    callback=pairs,
    help="Change the HOST, PORT or HOST:PORT of one source. The key channel is `keys`.",
)


speak = click.option(
    "--speak/--no-speak", default=True, envvar="RECORDER_SPEAK", help="Say aloud what happens.  [default: on]"
)
subtasks = click.option(
    "--subtasks",
    default="",
    metavar="A,B,C",
    callback=lambda _context, _parameter, typed: [name.strip() for name in typed.split(",") if name.strip()],
    help="The names of a task's steps, in order.",
)

_TAKE_OPTIONS = (
    click.option(
        "--format", "version", type=FORMAT, help="The format of a new dataset.  [default: the profile's, or v3.0]"
    ),
    click.option(
        "--discards",
        type=click.Choice(["move", "flag"], case_sensitive=False),
        help="Move discarded takes to DIR/discarded, or flag them in place.  [default: the profile's, or move]",
    ),
    click.option("--operator", metavar="NAME", help="The person who teleoperates."),
    click.option("--support-operator", metavar="NAME", help="The person who assists."),
    click.option("--robot-id", help="The id of this robot."),
    click.option("--robot-type", help="The kind of robot.  [default: the profile's]"),
    click.option("--lower-body-policy", help="The policy that balances the robot."),
    click.option("--controller-model-path", metavar="PATH", help="The model file of the robot's controller."),
    click.option("--info", multiple=True, metavar="KEY=VALUE", callback=pairs, help="Extra episode metadata."),
    click.option(
        "--encoder", metavar="NAME", help="An FFmpeg encoder, such as h264_nvenc, hevc or av1.  [default: h264]"
    ),
    click.option(
        "--encoder-option",
        multiple=True,
        metavar="KEY=VALUE",
        callback=pairs,
        help="An encoder setting, such as crf=18.",
    ),
)


def take_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that say how new takes are stored, and who made them. See `with_take_settings`."""
    for option in reversed(_TAKE_OPTIONS):
        command = option(command)
    return command


def with_take_settings(rig: "Profile", given: Mapping[str, Any]) -> "Profile":
    from recorder.meta.collection import CollectionInfo
    from recorder.meta.format.schema import Encoder

    encoder = Encoder(codec=given["encoder"]) if given["encoder"] else rig.encoder
    if given["encoder_option"]:
        encoder = encoder or Encoder()
        encoder = Encoder(codec=encoder.codec, options=encoder.options | given["encoder_option"])
    typed = {name: given.get(name) for name in CollectionInfo.model_fields} | {"extra": given["info"]}
    merged = CollectionInfo(robot_type=rig.robot_type).updated(rig.collection)
    merged = merged.updated(CollectionInfo.model_validate(typed))
    changes = {"format": given["version"], "discards": given["discards"], "encoder": encoder}
    return rig.changed(**changes, collection=merged, robot_type=merged.robot_type)
