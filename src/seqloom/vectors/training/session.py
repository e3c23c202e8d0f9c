"""Provide the thread pool, the progress reports and the epoch loop that all methods use."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from seqloom.errors import SeqloomError
from seqloom.progress import ProgressBar

logger = logging.getLogger(__name__)

NO_EXAMPLES_MESSAGE = "Subsampling left no training examples. Try again with --sample 0."

_LOG_INTERVAL_SECONDS = 30  # applies when the progress bar is not visible
_MAX_EPOCH_MESSAGES = 25


class DivergenceError(SeqloomError):
    """This error reports a loss or weights that grew without bound."""

    def __str__(self) -> str:
        return "Training diverged. Try again with a lower --learning-rate."


class TrainingStep(NamedTuple):
    batch_index: int
    seed: int
    rate_scale: float  # the learning rate's factor: 1 for half of the run, then linear decay to 0


class TrainingSession:
    """A session holds the thread count, the progress bar and the start time of one run."""

    def __init__(self, threads: int, progress_bar: ProgressBar) -> None:
        self.threads, self._progress_bar = threads, progress_bar
        self._start_time = self._last_log_time = time.monotonic()

    def log_message(self, message: str) -> None:
        """Log `message` with the elapsed time."""
        self._last_log_time = time.monotonic()
        logger.info("%6.1f s  %s", self._last_log_time - self._start_time, message)

    def report_progress(self, description: str, fraction: float = 0) -> None:
        if self._progress_bar.is_visible:
            self._progress_bar.update(description, fraction)
        elif time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self.log_message(f"{description}: {fraction:.0%}" if fraction else description)

    def map_items[Item, Result](
        self,
        description: str,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        threads: int | None = None,
    ) -> list[Result]:
        """Apply `function` to `items` in parallel. No call starts after an error or Ctrl-C."""
        results: dict[int, Result] = {}
        indices, stop_event = iter(range(len(items))), threading.Event()

        def run_worker(is_main_thread: bool) -> None:
            try:
                for index in indices:
                    if stop_event.is_set():
                        return
                    if is_main_thread:
                        self.report_progress(description, index / len(items))
                    results[index] = function(items[index])
            except BaseException:
                stop_event.set()
                raise

        extra_threads = min(threads or self.threads, len(items)) - 1
        with ThreadPoolExecutor(max(1, extra_threads)) as pool:
            try:
                futures = [pool.submit(run_worker, False) for _ in range(extra_threads)]
                run_worker(True)
                wait(futures)
            finally:
                stop_event.set()
        for future in futures:
            future.result()
        return [results[index] for index in range(len(items))]

    def run_epochs(
        self,
        train_batch: Callable[[TrainingStep], tuple[float, int]],
        batch_count: int,
        epochs: int,
        seed: int,
        threads: int | None = None,
        max_loss: float = math.inf,
    ) -> list[float]:
        """Train on the batches in a new random order each epoch, and return the mean losses.

        `train_batch` returns its summed loss and its example count. A mean loss above `max_loss`
        raises `DivergenceError`.
        """

        def run_step(step: TrainingStep) -> tuple[float, int]:
            loss, example_count = train_batch(step)
            if not math.isfinite(loss):
                raise DivergenceError
            return loss, example_count

        if not batch_count:
            raise SeqloomError(NO_EXAMPLES_MESSAGE)
        rng, losses = np.random.default_rng(seed), []
        for epoch in range(1, epochs + 1):
            remaining_fractions = 1 - (epoch - 1 + np.arange(batch_count) / batch_count) / epochs
            scales = np.minimum(1, 2 * remaining_fractions).tolist()
            order = rng.permutation(batch_count).tolist()
            seeds = rng.integers(1 << 62, size=batch_count).tolist()
            steps = list(map(TrainingStep, order, seeds, scales, strict=True))
            description = f"epoch {epoch} of {epochs}"
            results = self.map_items(description, run_step, steps, threads)
            loss_sum, example_count = np.sum(results, 0).tolist()
            losses.append(loss_sum / example_count if example_count else 0.0)
            if losses[-1] > max_loss:
                raise DivergenceError
            if epoch in (1, epochs) or epoch % math.ceil(epochs / _MAX_EPOCH_MESSAGES) == 0:
                self.log_message(f"{description}: loss {losses[-1]:.4f}")
        if not any(losses):
            raise SeqloomError(NO_EXAMPLES_MESSAGE)
        return losses
