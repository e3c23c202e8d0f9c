"""Runs the training loop: gradients, updates, validation and progress."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.backends.torch import WorkerPool
from seqloom.config import TaskConfig
from seqloom.cores import release_freed_memory
from seqloom.data.batching import IndexArray
from seqloom.errors import SeqloomError
from seqloom.model_directory import ValidationRecord
from seqloom.nn.layers import seed_dropout
from seqloom.progress import ProgressBar, format_duration
from seqloom.training.distributed import DistributedContext, GradientReducer
from seqloom.training.module import TrainingModule
from seqloom.training.optimizer import Gradients, Optimizer
from seqloom.training.schedule import Baseline, Schedule, TrainerState

logger = logging.getLogger(__name__)

_SAVE_INTERVAL_SECONDS = 60
_MAX_FAILED_STEPS = 20
_LOSS_SMOOTHING = 0.98


class Checkpoint(NamedTuple):
    """Holds the state from which a run resumes."""

    state: TrainerState
    optimizer_state: dict[str, Tensor]  # with the latest weights; empty at the start and the end


type SaveCallback = Callable[[Checkpoint, dict[str, Tensor] | None], None]
"""Stores a checkpoint, and the best weights if they have changed."""


class Trainer:
    """Trains a module whose networks are on `device`, alone or as one rank of `distributed`."""

    def __init__(
        self,
        module: TrainingModule[Any, Any],
        config: TaskConfig,
        checkpoint: Checkpoint,
        *,
        save: SaveCallback,
        pool: WorkerPool,
        device: torch.device,
        started: float,
        distributed: DistributedContext | None = None,
    ) -> None:
        self.module, self.config, self.state = module, config, checkpoint.state
        self._save, self._pool, self._device, self._distributed = save, pool, device, distributed
        self.is_main_rank = distributed is None or distributed.is_main_rank
        groups = module.get_parameter_groups()
        self.optimizer = Optimizer(module.networks, config.weight_decay, pool, groups)
        _freeze_other_parameters(module.networks, self.optimizer.parameters)
        if checkpoint.optimizer_state:
            self.optimizer.load_state_dict(checkpoint.optimizer_state)
        self.gradient_computer = GradientComputer(
            module, self.optimizer.parameters, pool, device, distributed
        )
        self.schedule = Schedule(config, len(self._sample_epoch(0)), self.state, started)
        self._reporter = ProgressReporter()
        self._smoothed_loss = 0.0  # per term
        self._failed_step_count = 0
        self._last_save_time = time.monotonic()

    @cached_property
    def baseline(self) -> Baseline:
        return self.module.score_baseline()

    def run_steps(self) -> None:
        """Train to the end of the schedule. On Ctrl-C, save and then raise KeyboardInterrupt."""
        self.module.networks.train()
        with _defer_interrupt() as interrupt, self._reporter.bar:
            for indices in self._iterate_remaining_batches():
                start_time = time.monotonic()
                self.run_step(indices)
                step_seconds = time.monotonic() - start_time
                is_interrupted = self._update_progress(step_seconds, interrupt.is_set())
                self._reporter.update_bar(self.schedule, self._smoothed_loss)
                if self.is_main_rank:
                    self._save_if_due(is_interrupted)
                if self.state.finished:
                    return
                if is_interrupted:
                    raise KeyboardInterrupt

    def run_step(self, indices: IndexArray) -> None:
        """Update the weights from the examples at `indices`, unless the gradient is not finite."""
        term_count = len(self.module.networks) * self.module.count_loss_terms(indices)
        seed = f"{self.config.seed}/{self.state.step}"
        loss, shards = self.gradient_computer.compute_gradients(indices, seed)
        if self.optimizer.step(shards, term_count, self.schedule.compute_learning_rate()):
            smoothing = _LOSS_SMOOTHING if self._smoothed_loss else 0
            self._smoothed_loss = (
                smoothing * self._smoothed_loss + (1 - smoothing) * loss / term_count
            )
            self._failed_step_count = 0
        else:
            self._failed_step_count += 1
            if self._failed_step_count >= _MAX_FAILED_STEPS:
                raise SeqloomError("Training diverged. Try again with a lower learning_rate.")
        self.state.step += 1

    def _sample_epoch(self, epoch: int) -> list[IndexArray]:
        return self.module.sample_batches(np.random.default_rng([self.config.seed, epoch]))

    def _iterate_remaining_batches(self) -> Iterator[IndexArray]:
        first_epoch, offset = divmod(self.state.step, self.schedule.steps_per_epoch)
        yield from self._sample_epoch(first_epoch)[offset:]
        for epoch in count(first_epoch + 1):
            yield from self._sample_epoch(epoch)

    def _update_progress(self, step_seconds: float, is_interrupted: bool) -> bool:
        """Update the completed fraction, and return whether any rank was interrupted.

        The main rank measures the fraction, so all ranks share a learning rate and a final step.
        """
        fraction = self.schedule.measure_fraction(step_seconds) if self.is_main_rank else 0.0
        if self._distributed:
            fraction, interrupt_count = self._distributed.sum_over_ranks(fraction, is_interrupted)
            is_interrupted = interrupt_count > 0
        self.state.fraction, self.state.finished = fraction, fraction >= 1
        return is_interrupted

    def _save_if_due(self, is_interrupted: bool) -> None:
        if self.state.finished or self.schedule.is_validation_due():
            self._validate_and_save()
        elif is_interrupted or time.monotonic() - self._last_save_time > _SAVE_INTERVAL_SECONDS:
            # Validating here could make a resumed run select different weights.
            self._save_checkpoint(is_best=self.state.best is None)

    def _validate_and_save(self) -> None:
        start_time = time.monotonic()
        release_freed_memory()
        self.module.networks.eval()
        result = self.module.run_validation(self._device, self._pool.threads)
        self.module.networks.train()
        record = ValidationRecord(
            step=self.state.step,
            epoch=self.schedule.epoch,
            seconds=self.schedule.elapsed_seconds,
            training_loss=self._smoothed_loss,
            validation_loss=result.loss,
            validation_score=result.score,
            by_loss=result.by_loss,
            metric=self.module.metric_name,
        )
        self.schedule.record_validation(record, self.baseline)
        self._save_checkpoint(is_best=self.state.best is record)
        release_freed_memory()
        self.schedule.record_pause(time.monotonic() - start_time)
        self._reporter.log_validation(self.schedule, record)

    def _save_checkpoint(self, *, is_best: bool) -> None:
        self.state.seconds = self.schedule.elapsed_seconds
        optimizer_state = {} if self.state.finished else self.optimizer.state_dict()
        best_weights = self.module.networks.state_dict() if is_best else None
        self._save(Checkpoint(self.state, optimizer_state), best_weights)
        self._last_save_time = time.monotonic()


class GradientComputer:
    """Computes the gradient of a batch, in shards for the worker threads or the ranks.

    With n networks, row n * i + k represents example i in network k. The rows are sharded round
    robin, so two workers with two networks train one each. Threads share one copy of the weights.
    """

    def __init__(
        self,
        module: TrainingModule[Any, Any],
        parameters: Sequence[nn.Parameter],
        pool: WorkerPool,
        device: torch.device,
        distributed: DistributedContext | None = None,
    ) -> None:
        self._module, self._parameters, self._pool, self._device = module, parameters, pool, device
        self._networks = list(module.networks)
        # bfloat16 has float32's range, so the loss needs no scaling.
        self._uses_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        self._reducer = None
        if distributed:
            self._reducer = GradientReducer(
                module.networks, parameters, self._compute_loss, distributed
            )

    def compute_gradients(self, indices: IndexArray, seed: str) -> tuple[float, list[Gradients]]:
        """Return the summed loss on `indices`, and shards that add up to its gradient."""
        network_count = len(self._networks)
        rows = (network_count * indices[:, None] + np.arange(network_count)).ravel()
        if self._reducer:
            context = self._reducer.context
            seed_dropout(f"{seed}/{context.rank}", self._device)
            micro_batches = self._split_shard(rows[context.rank :: context.world_size])
            loss, gradients = self._reducer.compute_gradients(micro_batches)
            return loss, [gradients]
        shard_count = min(self._pool.worker_count, len(rows))

        def differentiate_shard(shard: int) -> tuple[float, Gradients]:
            seed_dropout(f"{seed}/{shard}", self._device)
            return self._accumulate_gradients(self._split_shard(rows[shard::shard_count]))

        losses, shards = zip(*self._pool.map(differentiate_shard, range(shard_count)), strict=True)
        return sum(losses), list(shards)

    def _split_shard(self, rows: IndexArray) -> list[IndexArray]:
        micro_batch_count = min(self._module.accumulation_steps, len(rows))
        return np.array_split(rows, micro_batch_count) if micro_batch_count else []

    def _accumulate_gradients(self, micro_batches: Iterable[IndexArray]) -> tuple[float, Gradients]:
        total_loss = 0.0
        totals: list[Tensor | None] = [None] * len(self._parameters)
        for rows in micro_batches:
            loss = self._compute_loss(rows)
            total_loss += loss.item()
            if not loss.requires_grad:  # it used only frozen parameters
                continue
            gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True)
            for index, gradient in enumerate(_copy_aliased_gradients(gradients)):
                if gradient is not None:
                    total = totals[index]
                    totals[index] = gradient if total is None else total.contiguous().add_(gradient)
        return total_loss, totals

    def _compute_loss(self, rows: IndexArray) -> Tensor:
        indices, network_indices = np.divmod(rows, len(self._networks))
        losses = []
        for network_index in np.unique(network_indices):
            batch = self._module.collate_batch(
                indices[network_indices == network_index], self._device
            )
            with self._select_precision():
                losses.append(self._module.compute_loss(self._networks[network_index], batch))
        return sum(losses[1:], losses[0])

    def _select_precision(self) -> contextlib.AbstractContextManager[object]:
        if self._uses_bfloat16:
            return torch.autocast("cuda", torch.bfloat16)
        return contextlib.nullcontext()


class ProgressReporter:
    """Logs a line for each validation and, on a terminal, shows a progress bar below them."""

    def __init__(self) -> None:
        self.bar = ProgressBar()

    def update_bar(self, schedule: Schedule, loss: float) -> None:
        if self.bar.is_visible:
            self.bar.update(
                f"epoch {schedule.epoch:.1f}  loss {loss:.3f}{_format_remaining_time(schedule)}",
                schedule.state.fraction if schedule.has_budget else None,
            )

    def log_validation(self, schedule: Schedule, record: ValidationRecord) -> None:
        marker = "*" if record is schedule.state.best else " "
        logger.info(
            f"{format_duration(record.seconds):>6}  epoch {record.epoch:5.1f}  "
            f"loss {record.training_loss:.3f}  "
            f"validation {record.metric} {record.validation_score:5.1f} "
            f"{marker}{_format_remaining_time(schedule)}"
        )


def _format_remaining_time(schedule: Schedule) -> str:
    seconds = schedule.estimate_remaining_seconds()
    return "" if seconds is None else f"  {format_duration(seconds)} left"


def _freeze_other_parameters(networks: nn.Module, trainable: Iterable[nn.Parameter]) -> None:
    """Stop autograd from storing activations for the parameters that are not `trainable`."""
    for parameter in set(networks.parameters()).difference(trainable):
        parameter.requires_grad_(False)


def _copy_aliased_gradients(gradients: Gradients) -> Gradients:
    """Return tensors that can be overwritten: for `a + b`, autograd returns one tensor twice."""
    results, addresses = list(gradients), set()
    for index, gradient in enumerate(gradients):
        if gradient is not None:
            address = gradient.untyped_storage().data_ptr()
            if address in addresses:
                results[index] = gradient.clone()
            addresses.add(address)
    return results


@contextlib.contextmanager
def _defer_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event, so that it cannot interrupt an update."""
    interrupt = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupt
        return

    def handle_signal(*_: object) -> None:
        interrupt.set()
        signal.signal(signal.SIGINT, previous_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_signal)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, previous_handler)
