"""Runs a job on datatrove's executors. Each worker runs this module, with the job's JSON, so none loads a pickle."""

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

from recorder.annotate.cluster.job import Job
from recorder.errors import InputError, RecorderError

_WORKER = (sys.executable, "-m", "recorder.annotate.cluster.executors")
_AGAIN = "Run the command again: it scores only what is missing."


class _Local(LocalPipelineExecutor):  # type: ignore[misc]
    """A process for each rank, since datatrove's pool waits for ever on one that the kernel has killed."""

    def __init__(self, job: Job) -> None:
        super().__init__([job.step], len(job.shares), logging_dir=_folder(job.logs), skip_completed=False)
        self._job = job

    def run_rank(self, rank: int) -> None:
        self._run_for_rank(rank)

    def run_all(self, report: Callable[[int, int], None]) -> None:
        job, ranks, saved = self._job, range(self.world_size), self._job.save()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        env = {"OMP_NUM_THREADS": str(max(1, cores // len(ranks)))} | dict(os.environ)
        with ExitStack() as running:
            workers = []
            for rank in ranks:
                job.file(rank, "done").touch()
                with job.file(rank, "log").open("wb") as log:
                    command = [*_WORKER, str(saved), str(rank)]
                    worker = subprocess.Popen(command, stdout=log, stderr=log, cwd=job.logs, env=env)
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
                how = f"was killed by signal {-status}, perhaps for want of memory" if status < 0 else "failed"
                raise RecorderError(f"Worker {rank} {how}; its log is {job.file(rank, 'log')}. {_AGAIN}")


class _Slurm(SlurmPipelineExecutor):  # type: ignore[misc]
    """Writes its own script, since datatrove's pastes paths and names into the shell unquoted."""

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
            raise RecorderError(f"sbatch refused {script}, as it says above. Correct what it names.") from None
        return str(self.job_id)

    def get_launch_file_contents(self, sbatch_args: Mapping[str, object], _run_script: str) -> str:
        options = [_directive(name, value) for name, value in sbatch_args.items() if value is not None]
        threads = 'export OMP_NUM_THREADS="${SLURM_CPUS_PER_TASK:-1}" PYTHONUNBUFFERED=1'
        lines = [threads, f"cd {shlex.quote(str(self._logs))}", f"exec {shlex.join(self._command)}"]
        return "\n".join(["#!/bin/bash", *options, "set -e", *lines, ""])

    def launch_merge_stats(self) -> None:
        """The step keeps no statistics, so they need no job."""


def run_here(job: Job, report: Callable[[int, int], None]) -> None:
    _Local(job).run_all(report)


def submit_array(job: Job, options: Mapping[str, object]) -> str:
    """`options` are sbatch's. Returns the job's id."""
    logger.disable("datatrove")
    return _Slurm([], len(job.shares), job.logs).submit([*_WORKER, str(job.save())], options)


def submit_merge(command: Sequence[str], logs: Path, options: Mapping[str, object], after: str | None) -> str:
    """It also runs after a failure, to name the missing shards; otherwise it would stay in the queue for good."""
    logger.disable("datatrove")
    return _Slurm([], 1, logs, depends_job_id=after, run_on_dependency_fail=True).submit(command, options)


def _folder(path: Path) -> tuple[str, LocalFileSystem]:
    """Given only text, fsspec would take some paths for URLs."""
    return str(path), LocalFileSystem()


def _directive(name: str, value: object) -> str:
    text = str(value)
    if "\\" in text or not text.isprintable():
        raise InputError(f"SLURM cannot take {text!r} as --{name}. Leave out backslashes and control characters.")
    return f"#SBATCH --{name}" + ('="{}"'.format(text.replace('"', '\\"')) if text else "")


def _work(saved: str, rank: str | None = None) -> None:
    job = Job.model_validate_json(Path(saved).read_bytes())
    if rank is None:
        _Slurm([job.step], len(job.shares), job.logs).run()
    else:
        _Local(job).run_rank(int(rank))


if __name__ == "__main__":
    _work(*sys.argv[1:])
