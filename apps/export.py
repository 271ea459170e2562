from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import episodes as typed
from . import options
from .printing import say, tell
from .progress import progress
from .values import FORMAT, PATH

if TYPE_CHECKING:
    from recorder.meta.schema import Format


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Those that `export` and `merge` share."""
    shared = [
        click.option("--output", required=True, metavar="OUT", type=PATH, help="A new folder."),
        click.option(
            "--format",
            "version",
            type=FORMAT,
            help="v3.0 for LeRobot; v2.1 for GR00T, openpi and Evo-1.  [default: the source's]",
        ),
        click.option(
            "--include", multiple=True, metavar="REASON", help="Take along those discarded for this, or `all`."
        ),
        click.option("--link", is_flag=True, help="Hard-link videos instead of copying them, where that is possible."),
        click.option("--labels", is_flag=True, help="Write labels as columns: next.success, intervention, subtasks."),
        click.option("--trim-idle", is_flag=True, help="Cut off the idle ends that `recorder annotate` found."),
        click.option("--plain", is_flag=True, help="Leave out the capture.* columns."),
        click.option("--exact-time", is_flag=True, help="Timestamps in float64, which GR00T N1.5 needs."),
    ]
    for option in reversed(shared):
        command = option(command)
    return command


def write_dataset(
    folders: Sequence[Path],
    episodes: str | None,
    *,
    output: Path,
    version: "Format | None",
    include: tuple[str, ...],
    link: bool,
    labels: bool,
    trim_idle: bool,
    plain: bool,
    exact_time: bool,
) -> None:
    from recorder.dataset import export, trim
    from recorder.dataset.label_columns import add_label_columns
    from recorder.dataset.reader import Dataset
    from recorder.text import counted

    sources = [Dataset(folder) for folder in folders]
    if len({source.root for source in sources}) < len(sources):
        raise click.BadParameter("a dataset is named twice.", param_hint="DIR")
    reasons = export.check_reasons(sources, [word for each in include for word in each.split(",")])
    named = None if episodes is None else [sources[0].find(name) for name in typed.expand([episodes])]
    parts = [part for source in sources for part in export.choose(source, named, reasons)]
    version = version or ("v3.0" if sources[0].info.codebase_version == "v3.0" else "v2.1")
    job = export.Export(sources, parts, version, plain=plain, link=link)
    if trim_idle:
        tell(f"Cutting off {counted(trim.trim_idle(job), 'idle frame')}.")
    if labels:
        add_label_columns(job)
    if exact_time:
        export.with_exact_time(job)
    with progress("Writing") as report:
        export.write(job, output, tell, report)
    _tell_of_unscored(output)
    taken = {part.episode for part in parts}
    considered = named or [episode for source in sources for episode in source.everything]
    left_out = sum(episode not in taken for episode in considered)
    note = f" Left out {left_out} discarded; --include takes them along." if left_out else ""
    frames = sum(len(part.rows) for part in parts)
    say(f"Wrote {counted(len(parts), 'episode')}, {frames} frames, as {version} to {output}.{note}")


def _tell_of_unscored(root: Path) -> None:
    from recorder.dataset.reader import Dataset
    from recorder.dataset.scores import fit_of_scores, score_files

    for name in score_files(root):
        with Dataset(root) as dataset:
            if unscored := fit_of_scores(dataset, name, dataset.layout.episodes())[1]:
                tell(f"{name} lacks {unscored} of the frames, which RA-BC gives full weight. Annotate {root} again.")


@click.command()
@options.folder
@output_options
@click.option("--episodes", metavar="0-9,12", help="Only these numbers or ids, in this order.")
def export(folder: Path, episodes: str | None, **how: Any) -> None:
    """Copy a dataset's kept episodes into a new one, in either format."""
    write_dataset([folder], episodes, **how)
