"""Runs a job on datatrove's executors. Each worker runs this module on the job's JSON file, so no pickle is loaded."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from datatrove.executor.local import LocalPipelineExecutor
from datatrove.executor.slurm import SlurmPipelineExecutor
from datatrove.utils.logging import logger
from fsspec.implementations.local import LocalFileSystem

from recorder.cluster.job import Job, cores
from recorder.cluster.processes import failure
from recorder.errors import InputError, RecorderError
from recorder.text import Tell

_WORKER = (sys.executable, "-m", "recorder.cluster.executors")


def run_locally(job: Job, report: Callable[[int, int], None]) -> None:
    """Starts one process per rank. datatrove's own pool hangs if the kernel kills a worker."""
    ranks, command = range(len(job.shares)), _worker_command(job)
    env = {"OMP_NUM_THREADS": str(max(1, cores() // len(ranks)))} | dict(os.environ)
    with ExitStack() as running:
        workers = []
        for rank in ranks:
            job.file(rank, "done").touch()
            with job.file(rank, "log").open("wb") as log:
                worker = subprocess.Popen([*command, str(rank)], stdout=log, stderr=log, cwd=job.logs, env=env)
            running.enter_context(worker)
            running.callback(worker.kill)
            workers.append(worker)
        for worker in workers:
            while worker.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(0.5)
                done = sum(job.file(rank, "done").read_bytes().count(b"\n") for rank in ranks)
                report(done, sum(map(len, job.shares)))
    for rank, worker in enumerate(workers):
        if (error := job.file(rank, "error")).exists():
            raise RecorderError(error.read_text("utf-8"))
        if how := failure(worker.returncode):
            raise RecorderError(
                f"Worker {rank} {how}; its log is {job.file(rank, 'log')}. "
                "Run the command again: it does only what is missing."
            )


class _Slurm(SlurmPipelineExecutor):  # type: ignore[misc]
    """Writes the launch script itself, because datatrove puts paths and names into the shell without quotes."""

    def __init__(self, pipeline: list[Any], tasks: int, logs: Path, **more: Any) -> None:
        super().__init__(pipeline, tasks, "", "", qos="", logging_dir=_folder(logs), skip_completed=False, **more)
        self._logs = self._working_folder = logs
        self._command: Sequence[str] = ()

    def submit(self, command: Sequence[str], options: Mapping[str, object], folder: Path | None = None) -> str:
        self._working_folder = folder or self._logs
        output = str(self._logs).replace("%", "%%") + "/%A_%a.out"
        self._command, self._sbatch_args = command, {**options, "output": output, "error": None}
        try:
            self.launch_job()
        except subprocess.CalledProcessError:
            script = self._logs / "launch_script.slurm"
            raise RecorderError(f"sbatch refused {script}, with the error above. Correct that option.") from None
        return str(self.job_id)

    def get_launch_file_contents(self, sbatch_args: Mapping[str, object], _run_script: str) -> str:
        options = [_directive(name, value) for name, value in sbatch_args.items() if value is not None]
        threads = 'export OMP_NUM_THREADS="${SLURM_CPUS_PER_TASK:-1}" PYTHONUNBUFFERED=1'
        lines = [threads, f"cd {shlex.quote(str(self._working_folder))}", f"exec {shlex.join(self._command)}"]
        return "\n".join(["#!/bin/bash", *options, "set -e", *lines, ""])

    def launch_merge_stats(self) -> None:
        """Does nothing: the step collects no statistics."""


def submit(
    job: Job,
    options: Mapping[str, object],
    merge: Sequence[str] | None,
    tell: Tell,
    folder: Path | None = None,
    gpus: int | None = None,
) -> None:
    """Submits the job as an array with the sbatch `options`, and then the command `merge`, to run in `folder`."""
    logger.disable("datatrove")
    array = None
    if job.shares:
        array = _Slurm([], len(job.shares), job.logs).submit(_worker_command(job), {**options, "gpus": gpus})
        tell(f"Submitted job {array}, an array of {len(job.shares)}. Its logs are in {job.logs}")
    if merge:  # it also runs after the array fails. Otherwise it would stay queued
        named, logs = {**options, "job-name": f"{options['job-name']}-merge"}, job.logs / "merge"
        number = _Slurm([], 1, logs, depends_job_id=array, run_on_dependency_fail=True).submit(merge, named, folder)
        tell(f"Submitted job {number}, which merges. Its summary or error will be in {logs}")


def _folder(path: Path) -> tuple[str, LocalFileSystem]:
    """Names the file system, because fsspec reads some plain paths as URLs."""
    return str(path), LocalFileSystem()


def _directive(name: str, value: object) -> str:
    text = str(value)
    if "\\" in text or not text.isprintable():
        raise InputError(f"SLURM cannot take {text!r} as --{name}. Leave out backslashes and control characters.")
    return f"#SBATCH --{name}" + ('="{}"'.format(text.replace('"', '\\"')) if text else "")


def _worker_command(job: Job) -> list[str]:
    return [*_WORKER, f"{type(job).__module__}:{type(job).__name__}", str(job.save())]


def _run_worker(kind: str, job_file: str, rank: str | None = None) -> None:
    job: Job = resolve_name(kind).model_validate_json(Path(job_file).read_bytes())
    if rank is None:  # SLURM passes the rank in the environment
        _Slurm([job.step], len(job.shares), job.logs).run()
    else:
        local = LocalPipelineExecutor([job.step], len(job.shares), logging_dir=_folder(job.logs), skip_completed=False)
        local._run_for_rank(int(rank))


if __name__ == "__main__":
    _run_worker(*sys.argv[1:])
