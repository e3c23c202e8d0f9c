"""Decides a run's learning rate, when it validates and ends, and which checkpoint is best."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from seqloom.config import TaskConfig
from seqloom.errors import SeqloomError, format_count
from seqloom.model_directory import ValidationRecord

_WARMUP_STEPS, _WARMUP_FRACTION = 100, 0.03
_DECAY_FRACTION = 0.7  # the rate falls linearly to zero over this last part of a budget
_VALIDATION_COUNT = 10
_MAX_VALIDATION_TIME_FRACTION = 0.05
_EXIT_SECONDS = 1.2  # for the interpreter's start, which precedes the timer, and to unload torch
_MIN_STEPS_PER_EPOCH = 7.5  # so that `most_epochs` of a tiny data set are still enough steps
_PLATEAU_VALIDATIONS = 4
_PLATEAU_LOSS_RATIO = 0.995  # a loss above this fraction of the lowest is no improvement
_COOL_DOWN_FRACTION = 0.3  # of the steps before it
_MIN_STANDARD_ERRORS = 2
_MIN_GAP_FRACTION = 0.05  # of the distance to a perfect score


@dataclass
class TrainerState:
    """Holds the state of a resumable run, besides the weights and the optimizer's state."""

    step: int = 0
    fraction: float = 0.0  # of the budget; with no budget, of the cool-down
    seconds: float = 0.0  # of wall time, preparation included
    pause_seconds: float = 0.0  # the duration of the last validation and save
    cool_down_start: int | None = None
    history: list[ValidationRecord] = field(default_factory=list)
    best: ValidationRecord | None = None
    finished: bool = False

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(
            step=values["step"],
            fraction=values["fraction"],
            seconds=values["seconds"],
            pause_seconds=values["pause_seconds"],
            cool_down_start=values["cool_down_start"],
            history=list(map(ValidationRecord.from_dict, values["history"])),
            best=ValidationRecord.from_dict(values["best"]) if values["best"] else None,
            finished=values["finished"],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the "position" object of training.json."""
        return {
            "step": self.step,
            "fraction": self.fraction,
            "seconds": self.seconds,
            "pause_seconds": self.pause_seconds,
            "cool_down_start": self.cool_down_start,
            "history": [record.to_dict() for record in self.history],
            "best": self.best.to_dict() if self.best else None,
            "finished": self.finished,
        }


class Schedule:
    """Derives the learning rate, the validation times and the end of a run from its state."""

    def __init__(
        self, config: TaskConfig, steps_per_epoch: int, state: TrainerState, started: float
    ) -> None:
        """Count time from `started`, the `time.monotonic` at which the command began."""
        self.config, self.steps_per_epoch, self.state = config, steps_per_epoch, state
        self._start_time = started - state.seconds
        self._initial_seconds, self._initial_fraction = self.elapsed_seconds, state.fraction
        self._last_validation_seconds = 0.0
        self._next_validation_fraction = self._compute_next_validation_fraction()

    @property
    def has_budget(self) -> bool:
        return bool(self.config.minutes or self.config.epochs)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def epoch(self) -> float:
        return self.state.step / self.steps_per_epoch

    def measure_fraction(self, step_seconds: float) -> float:
        """Return the completed fraction of the budget or, without a budget, of the cool-down."""
        state, minutes, epochs = self.state, self.config.minutes, self.config.epochs
        if epochs:
            return state.step / (epochs * self.steps_per_epoch)
        if minutes:
            start, fraction = self._initial_seconds, self._initial_fraction
            reserved_seconds = _EXIT_SECONDS + 1.5 * state.pause_seconds + 2 * step_seconds
            duration = max(1e-9, 60 * minutes - reserved_seconds - start)
            time_fraction = fraction + (1 - fraction) * (self.elapsed_seconds - start) / duration
            max_steps = self.config.most_epochs * max(_MIN_STEPS_PER_EPOCH, self.steps_per_epoch)
            return min(1.0, max(time_fraction, state.step / max_steps))
        if state.cool_down_start is None:
            return 0.0
        return min(1.0, (state.step / state.cool_down_start - 1) / _COOL_DOWN_FRACTION)

    def estimate_remaining_seconds(self) -> float | None:
        progress, elapsed = self.state.fraction - self._initial_fraction, self.elapsed_seconds
        if not self.has_budget or progress <= 0:
            return None
        remaining = (elapsed - self._initial_seconds) * (1 - self.state.fraction) / progress
        return max(0, min(remaining, 60 * (self.config.minutes or math.inf) - elapsed))

    def compute_learning_rate(self) -> float:
        step, fraction = self.state.step, self.state.fraction
        warmup = max((step + 1) / _WARMUP_STEPS, fraction / _WARMUP_FRACTION)
        decay = (1 - fraction) / (_DECAY_FRACTION if self.has_budget else 1)
        return self.config.learning_rate * min(warmup, 1, decay)

    def is_validation_due(self) -> bool:
        if not self.has_budget:
            return self.state.step % min(max(self.steps_per_epoch, 200), 1_000) == 0
        if self.state.fraction < self._next_validation_fraction:
            return False
        if not self.config.minutes:
            return True
        training_seconds = self.elapsed_seconds - self._last_validation_seconds
        return _MAX_VALIDATION_TIME_FRACTION * training_seconds > self.state.pause_seconds

    def record_validation(self, record: ValidationRecord, baseline: Baseline) -> None:
        """Append `record` to the history, update `state.best`, and start cool-down on a plateau."""
        state = self.state
        if is_new_best(record, state.best, baseline):
            state.best = record
        state.history.append(record)
        self._next_validation_fraction = self._compute_next_validation_fraction()
        if not self.has_budget and state.cool_down_start is None and self._has_plateaued():
            state.cool_down_start = state.step

    def record_pause(self, seconds: float) -> None:
        """Store the `seconds` of a validation and save, as a reserve for the final validation."""
        self._last_validation_seconds, self.state.pause_seconds = self.elapsed_seconds, seconds

    def _compute_next_validation_fraction(self) -> float:
        return (int(self.state.fraction * _VALIDATION_COUNT) + 1) / _VALIDATION_COUNT

    def _has_plateaued(self) -> bool:
        previous_records = self.state.history[:-_PLATEAU_VALIDATIONS]
        if not previous_records:
            return False
        best_score = max(record.validation_score for record in previous_records)
        min_loss = min(record.validation_loss for record in previous_records)
        return all(
            (record.by_loss or record.validation_score <= best_score)
            and record.validation_loss >= _PLATEAU_LOSS_RATIO * min_loss
            for record in self.state.history[-_PLATEAU_VALIDATIONS:]
        )


def compute_training_seconds(minutes: float, started: float) -> float:
    """Return the seconds that remain of a budget of `minutes`, or raise if there are none."""
    elapsed_seconds = time.monotonic() - started
    remaining_seconds = 60 * minutes - elapsed_seconds - _EXIT_SECONDS
    if remaining_seconds < 1:
        raise SeqloomError(
            f"--minutes {minutes:g} is too short: starting and preparing the data have taken "
            f"{elapsed_seconds:.1f} s, which leaves no time to train."
        )
    return remaining_seconds


@dataclass(frozen=True)
class Baseline:
    """Holds the validation score of a rule that needs no training, in percent.

    Attributes:
        description: The rule, as it follows "no better than" in a message.
        example_count: The number of validation examples, which sets the sampling error.
    """

    description: str
    score: float
    example_count: int

    def is_better(self, score: float, other_score: float) -> bool:
        return score > other_score

    def is_clearly_better(self, score: float, other_score: float) -> bool:
        """Test whether `score` is better than `other_score` by a significant margin.

        The margin must exceed the sampling error and `_MIN_GAP_FRACTION`.
        """
        rate = min(max(other_score / 100, 0), 1)
        # The Agresti-Coull estimate, which is not 0 at a rate of 0 or 1.
        adjusted_count = self.example_count + 4
        adjusted_rate = (rate * self.example_count + 2) / adjusted_count
        standard_error = math.sqrt(adjusted_rate * (1 - adjusted_rate) / adjusted_count)
        margin = max(_MIN_STANDARD_ERRORS * standard_error, _MIN_GAP_FRACTION * (1 - rate))
        return score > other_score + 100 * margin


class PerplexityBaseline(Baseline):
    """Compares perplexities, for which lower is better, and 1 is perfect."""

    def is_better(self, score: float, other_score: float) -> bool:
        return score < other_score

    def is_clearly_better(self, score: float, other_score: float) -> bool:
        return score < other_score - _MIN_GAP_FRACTION * (other_score - 1)


def is_new_best(
    record: ValidationRecord, best: ValidationRecord | None, baseline: Baseline
) -> bool:
    """Test whether the checkpoint of `record` replaces the earlier checkpoint of `best`.

    An early checkpoint with degenerate outputs can rank first by either metric: by score where all
    scores are near `baseline.score`, and by loss where later checkpoints are overconfident.
    """
    if best is None:
        return True
    score, best_score = record.validation_score, best.validation_score
    has_lower_loss = record.validation_loss < best.validation_loss
    if record.metric != best.metric:  # a resumed run that began with another metric
        return has_lower_loss
    if has_lower_loss and not baseline.is_clearly_better(best_score, baseline.score):
        return True
    is_score_decisive = (
        not record.by_loss
        or not baseline.is_better(best_score, baseline.score)
        or baseline.is_clearly_better(score, best_score)
        or baseline.is_clearly_better(best_score, score)
    )
    if is_score_decisive and score != best_score:
        return baseline.is_better(score, best_score)
    return has_lower_loss


def describe_weak_model(best: ValidationRecord, baseline: Baseline) -> str | None:
    """Return a warning, unless `best` outperforms `baseline` by `is_clearly_better`."""
    score = best.validation_score
    if baseline.is_clearly_better(score, baseline.score):
        return None
    degree = "not clearly" if baseline.is_better(score, baseline.score) else "no"
    examples = format_count(baseline.example_count, "example")
    return (
        f"The model is {degree} better than {baseline.description}: validation {best.metric} "
        f"{score:.1f} against {baseline.score:.1f}, on {examples}. "
        "Check the data as they were read, or train on more data or for longer."
    )
