"""Writes a new dataset of the same takes. The source is never changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from recorder.builder.hooks import HookRunner
from recorder.builder.rebuild.job import RebuildJob
from recorder.builder.rebuild.origins import CannotRebuildError
from recorder.builder.rebuild.take import NoRowsError, RebuiltTake, TakeRebuild
from recorder.builder.shards import SHARDS, delete_shards
from recorder.cluster.job import new_logs, split_evenly, work_folder
from recorder.cluster.processes import run_in_order
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.splits import carried_splits
from recorder.dataset.compose.video_integrity import require_whole_videos
from recorder.dataset.export.exporter import nearest_format, require_consistent
from recorder.dataset.export.new_folder import copy_licences, new_dataset, require_free
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import PEERS, judge
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError, RecorderError
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.info import DISCARDED, Info
from recorder.meta.format.relative_stats import ACTION, RelativeStats, why_not_relative, with_relative_stats
from recorder.meta.format.schema import STANDARD, Encoder, Schema
from recorder.meta.format.score_files import DEFAULT_SCORES, OLD_SCORES, score_files
from recorder.meta.ledger.discards import DISCARDS, discards_bytes, read_discards
from recorder.meta.ledger.measures import Measures
from recorder.meta.profile.profile import Profile
from recorder.text import Progress, Tell, counted
from recorder.writers.appender import Appender
from recorder.writers.template import Template, new_template
from recorder.writers.workspace.score_guard import default_scores

_MOST_NAMED = 5
_CARRIED = ("collection", "script_config")
_FALSE_START_S = 1  # a longer take that loses all its rows points to a wrong latency


@dataclass
class Rebuilt:
    episodes: int = 0
    discarded: int = 0
    frames: int = 0
    rows_cut: int = 0
    videos_reused: int = 0
    videos_encoded: int = 0


def rebuild(
    dataset: Dataset,
    profile: Profile,
    output: Path,
    episodes: Sequence[Episode] | None = None,
    *,
    link: bool = False,
    workers: int = 1,
    tell: Tell = lambda _: None,
    progress: Progress = lambda *_: None,
) -> Rebuilt:
    """`output` appears whole or not at all. By default every episode is rebuilt, also the discarded ones."""
    output = output.expanduser().absolute()
    job, chosen = _job(dataset, profile, output, episodes, link, tell)
    template = job.template
    done, peers = Rebuilt(), defaultdict[str, list[Measures]](list)
    made: dict[Episode, bool] = {}  # whether it went to `discarded/`
    with new_dataset(output, [dataset], tell) as (plan, root), closing(_worked(job, chosen, workers)) as worked:
        main = Appender.empty(root, template.info.model_copy(deep=True), all_discarded=False)
        apart = Appender.empty(root / DISCARDED, template.info.model_copy(deep=True), all_discarded=True)
        for number, episode in enumerate(worked):
            with _naming(episode):
                try:
                    take = job.take(episode, plan)
                except NoRowsError:
                    if episode.seconds > _FALSE_START_S or (episode is chosen[-1] and not made):
                        raise
                    tell(f"Leaving out {_name(episode)}: it is too short for the change of latency.")
                    continue
            made[episode] = episode.reason is not None and profile.discards == "move"
            _assess(take, episode, template, peers)
            (apart if made[episode] else main).add(plan, take.contents, take.record)
            for problem in (problem for problem in take.record.problems if problem not in episode.record.problems):
                tell(f"{_name(episode).capitalize()}: {problem}.")
            done.frames += take.record.length
            done.rows_cut += take.rows_cut
            done.videos_reused += len(take.reused)
            done.videos_encoded += len(take.contents.thumbnails)
            progress(number + 1, len(chosen))
        done.episodes, done.discarded = len(made), sum(episode.reason is not None for episode in made)
        in_main = [EpisodeCopy.of(episode) for episode, moved in made.items() if not moved]
        if splits := carried_splits(dataset, in_main, lambda why: tell(f"{why} It is left out.")):
            main.info.splits = splits
        if not in_main:
            main.describe(chosen[-1].record)
        main.flush(plan, template.modality)
        if any(made.values()):
            apart.flush(plan, template.modality)
        copy_licences([dataset], plan, root)
        if discards := discards_bytes([read_discards(dataset.root)], ()):
            plan.write(root / DISCARDS, discards)
        for source in {episode.dataset for episode in chosen}:
            source.require_unedited()
    return done


def cluster_job(
    dataset: Dataset,
    profile: Profile,
    output: Path,
    episodes: Sequence[Episode] | None,
    link: bool,
    tasks: int,
    tell: Tell,
) -> RebuildJob:
    """Once it has run, `rebuild` finds its shards."""
    job, chosen = _job(dataset, profile, output.expanduser().absolute(), episodes, link, tell)
    job.logs = new_logs(job.shard_dir.with_name("logs"))
    job.shares = split_evenly({episode.id: len(episode) for episode in chosen}, tasks)
    return job


def _job(
    dataset: Dataset, profile: Profile, output: Path, episodes: Sequence[Episode] | None, link: bool, tell: Tell
) -> tuple[RebuildJob, list[Episode]]:
    require_free(output, [dataset])
    chosen = [episode.judged for episode in dict.fromkeys(dataset.everything if episodes is None else episodes)]
    template, folder = _checked_template(dataset, chosen, profile, tell), work_folder(output, "rebuild") / SHARDS
    job = RebuildJob(root=dataset.root, profile=profile, template=template, link=link, shard_dir=folder)
    job.episodes = {episode.id: episode for episode in chosen}
    return job, chosen


def _worked(job: RebuildJob, episodes: list[Episode], workers: int) -> Generator[Episode]:
    """Yields each episode once its shard is ready. With one worker there are no shards."""
    try:
        if min(workers, len(episodes)) == 1:
            yield from episodes
            return
        with closing(run_in_order(job, list(job.episodes), workers)) as finished:
            for episode in episodes:
                next(finished, None)
                yield episode
    finally:
        delete_shards(job.shard_dir)


def _checked_template(dataset: Dataset, episodes: list[Episode], profile: Profile, tell: Tell) -> Template:
    """Refuses whatever can be seen to be impossible without pairing a take."""
    if not episodes:
        raise InputError(f"{dataset.root} has no episodes.")
    if not any(episode.record.raw for episode in dataset.everything):
        raise InputError(f"{dataset.root} has no raw messages. To correct a lag without them: recorder export --shift")
    if profile.described:
        raise InputError(
            f"This profile waits for a publisher. Start from: recorder profiles {dataset.root} > rebuild.yaml"
        )
    if profile.hook:
        HookRunner(profile, profile.hook)
    refused: dict[str, list[str]] = defaultdict(list)
    exchanged: dict[tuple[str, ...], list[str]] = defaultdict(list)
    schemas: list[Schema] = []
    had_images = has_old_details = False
    made: set[str] = set(STANDARD)  # the features that came from the messages
    for episode in episodes:
        try:
            take = TakeRebuild(episode, profile)
            schema = take.checked_setup().dataset_schema()
            exchanged[take.exchanged()].append(_name(episode))
            had_images |= take.has_raw_images
            has_old_details |= all(getattr(profile, key) == getattr(take.built_setup.profile, key) for key in _CARRIED)
            assert episode.record.raw
            made.update(filter(None, map(episode.record.raw.key_now, take.built_setup.dataset_schema().features)))
            schemas = schemas or [schema]
            if schema.features != schemas[0].features:
                raise CannotRebuildError("its images have another size than those of the first episode. Add `resize`")
        except CannotRebuildError as error:
            refused[str(error)].append(_name(episode))
    if refused:
        raise InputError("\n".join(_refusal(names, why) for why, names in list(refused.items())[:_MOST_NAMED]))
    if len(exchanged) > 1:  # the rig may have been plugged in otherwise, or only the profile corrected
        streams = max(exchanged, key=len)
        why = (
            f"this profile would change what {' and '.join(streams)} came from, unlike in other episodes. "
            "Rebuild each group with --episodes, and merge the results. "
            "`recorder profiles DIR --episode N` prints an episode's own profile"
        )
        raise InputError(_refusal(exchanged[streams], why))
    for source in dict.fromkeys(episode.dataset for episode in episodes):
        require_consistent(source, tell)
        require_whole_videos((episode for episode in episodes if episode.dataset is source), source.info.videos)
    if profile.raw == "signals" and had_images:
        tell("The raw files are copied whole, so they still hold the images.")
    if not has_old_details and (profile.script_config or profile.collection != CollectionInfo()):
        tell(f"Each take keeps the {' and '.join(_CARRIED)} that it was recorded with, whatever the profile says.")
    if added := sorted(dataset.features.keys() - made):
        tell(f"Leaving out {', '.join(added)}: no profile made that. Add it to the result again.")
    updated = {DEFAULT_SCORES, OLD_SCORES} if default_scores(dataset.root / DEFAULT_SCORES) else set()
    if left := [str(name) for name in score_files(dataset.root) if name not in updated]:
        tell(f"Leaving out the scores in {' and '.join(left)}. Score the result again.")
    codecs = {} if profile.encoder else _stored_codecs(dataset)
    encoder = profile.encoder or next((Encoder(codec=codec) for codec in codecs.values()), None)
    changes = {"format": profile.format or nearest_format(dataset), "encoder": encoder, "codecs": codecs}
    template = new_template(schemas[0].model_copy(update=changes))
    _carry_relative_stats(dataset, template.info, tell)
    return template


def _carry_relative_stats(dataset: Dataset, info: Info, tell: Tell) -> None:
    if not (setting := RelativeStats.declared(dataset.features.get(ACTION))):
        return
    why = why_not_relative(info.features, info.codebase_version)
    if not why and (gone := sorted(set(setting.absolute) - set(info.features[ACTION].flat_names() or ()))):
        why = f"it has no value {gone[0]!r} now. Run `recorder reshape --relative-stats` on the result"
    if why:
        tell(f"The statistics of {ACTION} will be absolute, not relative: {why}.")
    else:
        info.features[ACTION] = with_relative_stats(info.features[ACTION], setting)


def _stored_codecs(dataset: Dataset) -> dict[str, str]:
    """Videos can be reused only if the new dataset has their codec."""
    colour = ((key, feature) for key, feature in dataset.info.videos.items() if not feature.is_depth)
    return {key: codec for key, feature in colour if (codec := feature.video_info.get("video.codec"))}


def _assess(take: RebuiltTake, episode: Episode, template: Template, peers: dict[str, list[Measures]]) -> None:
    record, contents, info, old = take.record, take.contents, template.info, episode.record.measures
    groups, seconds = groups_of(info.columns, template.modality), len(contents.tasks) / info.fps
    record.measures = measures = measure(contents.tasks[0], seconds, contents.columns, groups, take.contents.thumbnails)
    if old:
        measures.cameras |= {key: old.cameras[was] for key, was in take.reused.items() if was in old.cameras}
    record.warnings = judge(measures, peers[measures.task][-PEERS:]) if record.reason is None else []
    peers[measures.task] += [measures] if record.reason is None else []


def _name(episode: Episode) -> str:
    return f"episode {f'{DISCARDED}/' if episode.dataset.holds_discards else ''}{episode.index}"


def _refusal(names: list[str], why: str) -> str:
    more = f" and {counted(len(names) - 1, 'other')}" if len(names) > 1 else ""
    return f"Cannot rebuild {names[0]}{more}: {why}{'' if why.endswith('?') else '.'}"


@contextmanager
def _naming(episode: Episode) -> Iterator[None]:
    try:
        yield
    except RecorderError as error:
        if type(error) not in (CannotRebuildError, NoRowsError, RecorderError):  # a hook raises the plain kind
            raise
        raise InputError(_refusal([_name(episode)], str(error))) from None
