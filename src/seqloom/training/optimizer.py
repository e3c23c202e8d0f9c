"""Implements AdamW with gradient clipping, partitioned among worker threads.

This calls torch's functional form: the optimizer classes import the compiler, which takes seconds.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from seqloom.backends.torch import WorkerPool
from seqloom.training.module import ParameterGroup

type Gradients = Sequence[Tensor | None]
"""Holds a gradient for each of `Optimizer.parameters`, or None where the loss did not use it."""

_BETAS = 0.9, 0.997  # a high beta2 stabilizes the embeddings of rare tokens
_EPSILON = 1e-8
_MAX_GRADIENT_NORM = 1.0  # of the mean loss


class Optimizer:
    """Updates the trainable parameters of `module`, which by default form one group.

    Attributes:
        parameters: The trainable parameters, in the order of `module.parameters()`.
    """

    def __init__(
        self,
        module: nn.Module,
        weight_decay: float,
        pool: WorkerPool,
        groups: Sequence[ParameterGroup] | None = None,
    ) -> None:
        self._weight_decay, self._pool = weight_decay, pool
        self._groups = [ParameterGroup(list(module.parameters()))] if groups is None else groups
        self.parameters = _select_trainable_parameters(module, self._groups)
        index_by_parameter = {parameter: index for index, parameter in enumerate(self.parameters)}
        self._group_indices = [
            {index_by_parameter[p] for p in group.parameters if p.requires_grad}
            for group in self._groups
        ]
        # A state_dict key is part of the stored format, and an attribute name is not.
        keys = {tensor: key for key, tensor in module.state_dict(keep_vars=True).items()}
        self._keys = [keys[parameter] for parameter in self.parameters]
        self._weights = [parameter.detach() for parameter in self.parameters]
        self._first_moments = [torch.zeros_like(weight) for weight in self._weights]
        self._second_moments = [torch.zeros_like(weight) for weight in self._weights]
        self._step_counts = [weight.new_zeros(()) for weight in self._weights]
        self._partitions = _partition_by_size(self._weights, pool.worker_count)

    def step(self, shards: Sequence[Gradients], term_count: int, learning_rate: float) -> bool:
        """Apply the sum of the gradients in `shards`, divided by `term_count`.

        The gradients are overwritten, so they must not share memory. As in torch, a parameter
        without a gradient is not decayed either.

        Returns:
            Whether the sum was finite. If it was not, nothing is updated.
        """
        gradients: dict[int, Tensor] = {}

        def sum_gradients(partition: list[int]) -> float:
            """Add the shards into `gradients`, and return the partition's squared norm."""
            squared_norms = []
            for index in partition:
                if terms := [term for shard in shards if (term := shard[index]) is not None]:
                    gradients[index] = reduce(Tensor.add_, terms[1:], terms[0].contiguous())
                    values = gradients[index].view(-1)
                    squared_norms.append(values @ values)
            return torch.stack(squared_norms).sum().item() if squared_norms else 0.0

        norm = math.sqrt(sum(self._pool.map(sum_gradients, self._partitions)))
        if not math.isfinite(norm):
            return False
        divisor = max(term_count, norm / _MAX_GRADIENT_NORM)

        def update_partition(partition: list[int]) -> None:
            for group, members in zip(self._groups, self._group_indices, strict=True):
                if selected := {
                    i: gradients[i] for i in partition if i in members and i in gradients
                }:
                    self._apply_adamw(selected, group, divisor, learning_rate)

        self._pool.map(update_partition, self._partitions)
        return True

    def state_dict(self) -> dict[str, Tensor]:
        """Return the trainable weights and their AdamW state, as in resume.safetensors."""
        tensors_by_prefix = {
            "weight": self._weights,
            "mean": self._first_moments,
            "square": self._second_moments,
            "steps": self._step_counts,
        }
        return {
            f"{prefix}/{key}": tensor
            for prefix, tensors in tensors_by_prefix.items()
            for key, tensor in zip(self._keys, tensors, strict=True)
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for key, tensor in self.state_dict().items():
            tensor.copy_(state[key])

    def _apply_adamw(
        self,
        gradients: Mapping[int, Tensor],
        group: ParameterGroup,
        divisor: float,
        learning_rate: float,
    ) -> None:
        weights = [self._weights[index] for index in gradients]
        adamw(
            weights,
            list(gradients.values()),
            [self._first_moments[index] for index in gradients],
            [self._second_moments[index] for index in gradients],
            [],
            [self._step_counts[index] for index in gradients],
            fused=True,
            grad_scale=weights[0].new_tensor(divisor),
            amsgrad=False,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            lr=learning_rate * group.learning_rate_factor,
            weight_decay=self._weight_decay if group.weight_decay is None else group.weight_decay,
            eps=_EPSILON,
            maximize=False,
        )


def _select_trainable_parameters(
    module: nn.Module, groups: Sequence[ParameterGroup]
) -> list[nn.Parameter]:
    grouped = [p for group in groups for p in group.parameters if p.requires_grad]
    members = set(grouped)
    parameters = [parameter for parameter in module.parameters() if parameter in members]
    if len(parameters) != len(grouped):
        raise ValueError("A grouped parameter must belong to the module, and to only one group.")
    if not parameters:
        raise ValueError("The parameter groups hold no trainable parameter.")
    return parameters


def _partition_by_size(tensors: Sequence[Tensor], partition_count: int) -> list[list[int]]:
    """Divide the indices of `tensors` into partitions with about equal numbers of elements."""
    partitions: list[list[int]] = [[] for _ in range(partition_count)]
    sizes = [0] * partition_count
    for index in sorted(range(len(tensors)), key=lambda index: -tensors[index].numel()):
        smallest = sizes.index(min(sizes))
        partitions[smallest].append(index)
        sizes[smallest] += tensors[index].numel()
    return partitions
