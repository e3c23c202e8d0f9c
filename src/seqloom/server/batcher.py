"""Batches the requests that arrive while the model is busy into its next call."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from seqloom.limits import MAX_REQUEST_INPUTS

BatchFunction = Callable[[list[Any], Any], list[Any]]
"""Maps inputs and their options to a result for each input."""

_MAX_BATCH_INPUTS = 2 * MAX_REQUEST_INPUTS
_MAX_POLLS, _POLL_SECONDS = 10, 0.001


class _Job(NamedTuple):
    inputs: Sequence[Any]
    options: Hashable
    future: asyncio.Future[list[Any]]


class Batcher:
    """Waits for more requests only under concurrent load, so a single client is not delayed."""

    def __init__(self, run_batch: BatchFunction) -> None:
        self._run_batch, self._waiting = run_batch, list[_Job]()
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)  # torch keeps a thread pool for each caller

    async def submit(self, inputs: Sequence[Any], options: Hashable) -> list[Any]:
        job = _Job(inputs, options, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._process_queue())
        return await job.future

    async def _process_queue(self) -> None:
        while self._waiting:
            await self._run_jobs(batch := self._take_batch())
            await self._wait_for_jobs(len(batch) + len(self._waiting))

    async def _wait_for_jobs(self, expected_count: int) -> None:
        """Wait briefly for `expected_count` jobs, since a model call's cost is mostly fixed."""
        for _ in range(_MAX_POLLS if expected_count > 1 else 0):
            if len(self._waiting) >= expected_count:
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _take_batch(self) -> list[_Job]:
        """Remove and return the oldest job and the queued jobs with the same options."""
        batch, remaining_jobs, input_count = [], [], 0
        for job in self._waiting:
            if job.options == self._waiting[0].options and input_count < _MAX_BATCH_INPUTS:
                batch.append(job)
                input_count += len(job.inputs)
            else:
                remaining_jobs.append(job)
        self._waiting = remaining_jobs
        return batch

    async def _run_jobs(self, batch: list[_Job]) -> None:
        loop = asyncio.get_running_loop()
        inputs = [item for job in batch for item in job.inputs]
        try:
            results = iter(
                await loop.run_in_executor(self._thread, self._run_batch, inputs, batch[0].options)
            )
        except Exception as error:
            if len(batch) > 1:  # one client's mistake must not fail the others
                for job in batch:
                    await self._run_jobs([job])
            elif not batch[0].future.cancelled():
                batch[0].future.set_exception(error)
            return
        for job in batch:
            job_results = [next(results) for _ in job.inputs]
            if not job.future.cancelled():
                job.future.set_result(job_results)
