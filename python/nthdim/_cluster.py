"""A Dask cluster as the place where the engine's tasks run."""

from collections.abc import Iterator
from typing import Any

from ._native import _run_task  # type: ignore[import-not-found]

# A longer job is sent once, and not with each task.
SHORT_JOB = 50_000


def nthdim_job(job: bytes) -> bytes:
    """As the result of a task, a job outlives any worker that dies."""
    return job


def nthdim_tiles(task: int, job: bytes) -> bytes:
    return bytes(_run_task(job, task))


class Cluster:
    def __init__(self, client: Any) -> None:
        if not all(hasattr(client, name) for name in ("submit", "map", "nthreads")):
            raise TypeError(
                f"executor must be a dask.distributed.Client, not {type(client).__name__}"
            )
        self.client = client

    def slots(self) -> int:
        return int(sum(self.client.nthreads().values()))

    def run(self, job: bytes, tasks: int) -> Iterator[bytes]:
        """What each task returned, in their order."""
        shared = job if len(job) < SHORT_JOB else self.client.submit(nthdim_job, job, pure=False)
        futures = self.client.map(nthdim_tiles, range(tasks), [shared] * tasks, pure=False)[::-1]
        try:
            while futures:
                yield futures[-1].result()
                futures.pop().release()
        finally:
            for future in futures:
                future.release()
