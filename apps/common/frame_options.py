"""The options of `export` and `merge` that change the rate, the images or the rows that are kept."""

import click

from .options import pairs

FRAME_OPTIONS = (
    click.Option(["--fps"], type=int, metavar="N", help="Lower the rate, by keeping the nearest rows."),
    click.Option(
        ["--any-rate"],
        multiple=True,
        metavar="ACTION",
        help="For --fps: confirm that ACTION holds targets, not changes from row to row.",
    ),
    click.Option(["--crop"], multiple=True, metavar="[CAMERA=]X,Y,W,H", help="Keep this part of each image."),
    click.Option(["--resize"], multiple=True, metavar="[CAMERA=]WxH", help="Resize the images, after any --crop."),
    click.Option(
        ["--encoder"], metavar="NAME", help="Encode colour cameras again: compact, h264, av1 or an FFmpeg encoder."
    ),
    click.Option(
        ["--encoder-option", "encoder_options"],
        multiple=True,
        metavar="KEY=VALUE",
        callback=pairs,
        help="An encoder setting, such as crf=18.",
    ),
    click.Option(["--to-video"], is_flag=True, help="Turn `image` columns into videos."),
    click.Option(["--cut"], multiple=True, metavar="[EPISODE=]START:END", help="Cut out these seconds."),
    click.Option(["--trim-only"], type=click.Choice(["start", "end"]), help="Like --trim-idle, at this end only."),
    click.Option(
        ["--split-at"],
        multiple=True,
        type=click.Choice(["subtasks", "interventions"]),
        help="Split each episode where its subtasks or interventions begin and end.",
    ),
    click.Option(["--subtask-as-task"], is_flag=True, help="Give each piece its subtask's name as its task."),
    click.Option(["--shortest"], type=float, metavar="SECONDS", help="Leave out pieces that are shorter than this."),
    click.Option(
        ["--split"], multiple=True, metavar="NAME=SHARE", help="Write OUT/train and OUT/NAME, as in test=0.2."
    ),
    click.Option(["--hold-out-tasks"], is_flag=True, help="For --split: give each side whole tasks."),
    click.Option(
        ["--seed"], type=int, metavar="N", help="For --split: the seed that chooses the episodes.  [default: 0]"
    ),
)
