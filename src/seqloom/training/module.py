"""Defines the interface between the trainer and a task."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.data.batching import IndexArray

if TYPE_CHECKING:
    from seqloom.training.schedule import Baseline


class ParameterGroup(NamedTuple):
    """Holds parameters that share their optimizer settings.

    Attributes:
        parameters: The group's tensors. Tensors with `requires_grad=False` are ignored.
        learning_rate_factor: The multiplier of the scheduled learning rate.
        weight_decay: The group's weight decay, or None for the `weight_decay` setting.
    """

    parameters: Sequence[nn.Parameter]
    learning_rate_factor: float = 1.0
    weight_decay: float | None = None


class ValidationResult(NamedTuple):
    """Holds the score and the mean loss on the validation data."""

    score: float
    loss: float
    by_loss: bool = False  # the score is too noisy to rank checkpoints by small differences


class TrainingModule[NetworkType: nn.Module, BatchType](Protocol):
    """Defines the networks, the batches, the loss and the validation of one training run.

    A batch is sampled as example indices, so that the trainer can divide it among threads,
    processes and accumulation steps. Each part is then collated by the thread that uses it.

    Attributes:
        networks: The members of the ensemble. Each is trained on every batch.
        metric_name: The name of the validation score.
        accumulation_steps: The number of micro-batches in which a worker computes its share of a
            batch. More of them need less memory, and give the same gradient if the loss is a sum
            over examples.
    """

    networks: nn.ModuleList
    metric_name: str
    accumulation_steps: int

    @abstractmethod
    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the parameters to train. A parameter that is in no group is frozen."""

    @abstractmethod
    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        """Return the example indices of each batch of an epoch. The batch count must not vary."""

    @abstractmethod
    def count_loss_terms(self, indices: IndexArray) -> int:
        """Return the number of terms, such as target tokens, in one network's loss on `indices`."""

    @abstractmethod
    def collate_batch(self, indices: IndexArray, device: torch.device) -> BatchType:
        """Return the examples at `indices` as tensors on `device`, with any augmentation."""

    @abstractmethod
    def compute_loss(self, network: NetworkType, batch: BatchType) -> Tensor:
        """Return the sum of the loss terms of `batch`. It need not use every parameter."""

    @abstractmethod
    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        """Score the ensemble on the validation data."""

    @abstractmethod
    def score_baseline(self) -> Baseline:
        """Return the validation score of the best rule that needs no training."""
