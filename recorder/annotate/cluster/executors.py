"""Runs a job on datatrove's executors. Each worker runs this module on the job's JSON file, so no pickle is loaded."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from datatrove.executor.local import LocalPipelineExecutor
from datatrove.executor.slurm import SlurmPipelineExecutor
from datatrove.utils.logging import logger
from fsspec.implementations.local import LocalFileSystem

from recorder.annotate.cluster.job import ScoringJob
from recorder.errors import InputError, RecorderError

_WORKER = (sys.executable, "-m", "recorder.annotate.cluster.executors")


def run_locally(job: ScoringJob, report: Callable[[int, int], None]) -> None:
    """Starts one process per rank. datatrove's own pool hangs if the kernel kills a worker."""
    ranks, saved = range(len(job.shares)), job.save()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    env = {"OMP_NUM_THREADS": str(max(1, cores // len(ranks)))} | dict(os.environ)
    with ExitStack() as running:
        workers = []
        for rank in ranks:
            job.file(rank, "done").touch()
            with job.file(rank, "log").open("wb") as log:
                worker = subprocess.Popen([*_WORKER, saved, str(rank)], stdout=log, stderr=log, cwd=job.logs, env=env)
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
        if status := worker.returncode:
            how = f"was killed by signal {-status}, perhaps because memory ran out" if status < 0 else "failed"
            raise RecorderError(
                f"Worker {rank} {how}; its log is {job.file(rank, 'log')}. "
                "Run the command again: it scores only what is missing."
            )


class _Slurm(SlurmPipelineExecutor):  # type: ignore[misc]
    """Writes the launch script itself, because datatrove puts paths and names into the shell without quotes."""

    def __init__(self, pipeline: list[Any], tasks: int, logs: Path, **more: Any) -> None:
        super().__init__(pipeline, tasks, "", "", qos="", logging_dir=_folder(logs), skip_completed=False, **more)
        self._logs = logs
        self._command: Sequence[str] = ()

    def submit(self, command: Sequence[str], options: Mapping[str, object]) -> str:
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
        lines = [threads, f"cd {shlex.quote(str(self._logs))}", f"exec {shlex.join(self._command)}"]
        return "\n".join(["#!/bin/bash", *options, "set -e", *lines, ""])

    def launch_merge_stats(self) -> None:
        """Does nothing: the scoring step collects no statistics."""


def submit_array(job: ScoringJob, options: Mapping[str, object]) -> str:
    """Submits the scoring as a job array with the sbatch `options`. Returns the SLURM job id."""
    logger.disable("datatrove")
    return _Slurm([], len(job.shares), job.logs).submit([*_WORKER, str(job.save())], options)


def submit_merge(command: Sequence[str], logs: Path, options: Mapping[str, object], after: str | None) -> str:
    """The merge also runs after the array fails, and lists the missing shards. Otherwise it would stay queued."""
    logger.disable("datatrove")
    return _Slurm([], 1, logs, depends_job_id=after, run_on_dependency_fail=True).submit(command, options)


def _folder(path: Path) -> tuple[str, LocalFileSystem]:
    """Names the file system, because fsspec reads some plain paths as URLs."""
    return str(path), LocalFileSystem()


def _directive(name: str, value: object) -> str:
    text = str(value)
    if "\\" in text or not text.isprintable():
        raise InputError(f"SLURM cannot take {text!r} as --{name}. Leave out backslashes and control characters.")
    return f"#SBATCH --{name}" + ('="{}"'.format(text.replace('"', '\\"')) if text else "")


def _run_worker(job_file: str, rank: str | None = None) -> None:
    job = ScoringJob.model_validate_json(Path(job_file).read_bytes())
    if rank is None:  # SLURM passes the rank in the environment
        _Slurm([job.step], len(job.shares), job.logs).run()
    else:
        local = LocalPipelineExecutor([job.step], len(job.shares), logging_dir=_folder(job.logs), skip_completed=False)
        local._run_for_rank(int(rank))


if __name__ == "__main__":
    _run_worker(*sys.argv[1:])
