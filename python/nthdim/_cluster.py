"""A Dask cluster as the place where the engine's tasks run."""

from collections.abc import Iterator
from typing import Any

from ._native import _run_task  # type: ignore[import-not-found]


def nthdim_job(job: bytes) -> bytes:
    """As the result of a task, a job reaches each worker once, and outlives any that dies."""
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
        shared = self.client.submit(nthdim_job, job, pure=False)
        # The first tasks are wanted first, and later replies wait on the workers meanwhile.
        futures = [
            self.client.submit(nthdim_tiles, task, shared, pure=False, priority=-task)
            for task in reversed(range(tasks))
        ]
        try:
            while futures:
                yield futures[-1].result()
                futures.pop().release()
        finally:
            for future in (*futures, shared):
                future.release()
