"""Connects the processes that torchrun starts to train one model."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from seqloom.data.batching import IndexArray
from seqloom.errors import SeqloomError
from seqloom.training.optimizer import Gradients


@dataclass(frozen=True)
class DistributedContext:
    """Identifies this process in its process group."""

    device: torch.device
    rank: int
    world_size: int

    @property
    def is_main_rank(self) -> bool:
        """Test whether this is rank 0, which alone reads the data, validates and writes."""
        return self.rank == 0

    def run_on_main_rank[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` on the main rank, and return its result or raise on every rank."""
        outcome: list[Any] = [None]
        if self.is_main_rank:
            try:
                outcome = [function()]
            except (SeqloomError, OSError) as error:
                outcome = [error]
        distributed.broadcast_object_list(outcome, src=0)
        if isinstance(outcome[0], SeqloomError | OSError):
            raise outcome[0]
        result: Result = outcome[0]
        return result

    def sum_over_ranks(self, *values: float) -> list[float]:
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(totals)
        return totals.tolist()


class GradientReducer:
    """Sums the gradients of all ranks with DistributedDataParallel."""

    def __init__(
        self,
        networks: nn.Module,
        parameters: Sequence[nn.Parameter],
        compute_loss: Callable[[IndexArray], Tensor],
        context: DistributedContext,
    ) -> None:
        self.context, self._parameters = context, parameters
        self._loss = nn.parallel.DistributedDataParallel(
            _LossModule(networks, compute_loss, context.device),
            broadcast_buffers=False,
            find_unused_parameters=True,
        )

    def compute_gradients(self, micro_batches: Sequence[IndexArray]) -> tuple[float, Gradients]:
        """Return the loss and the gradients, summed over the `micro_batches` of every rank."""
        self._loss.zero_grad()
        with self._loss.no_sync():
            loss = sum(map(self._backpropagate_loss, micro_batches[:-1]))
        # A rank without examples must still take part in the reduction.
        loss += self._backpropagate_loss(micro_batches[-1] if micro_batches else None)
        (total_loss,) = self.context.sum_over_ranks(loss)
        return total_loss, [parameter.grad for parameter in self._parameters]

    def _backpropagate_loss(self, rows: IndexArray | None) -> float:
        loss = self._loss(rows)
        (loss * self.context.world_size).backward()  # the reduction takes the mean
        return float(loss.item())


class _LossModule(nn.Module):
    """Wraps a loss function, because DistributedDataParallel hooks into a module's `forward`."""

    def __init__(
        self,
        networks: nn.Module,
        compute_loss: Callable[[IndexArray], Tensor],
        device: torch.device,
    ) -> None:
        super().__init__()
        self.networks, self._compute_loss = networks, compute_loss
        # It is never updated. It starts the reduction on a rank that uses no other parameter.
        self.zero = nn.Parameter(torch.zeros((), device=device))

    def forward(self, rows: IndexArray | None) -> Tensor:
        return self.zero.clone() if rows is None else self.zero + self._compute_loss(rows)


@contextlib.contextmanager
def join_process_group(device: torch.device) -> Iterator[DistributedContext]:
    """Join torchrun's process group within the context, unless a group is already initialized."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    is_owner = not distributed.is_initialized()
    if is_owner:
        store, rank, world_size = next(distributed.rendezvous("env://"))  # type: ignore[attr-defined]
        prefix = _negotiate_store_prefix(store, rank, world_size)
        store = distributed.PrefixStore(prefix, store)  # type: ignore[attr-defined]
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        if is_owner:
            distributed.destroy_process_group()


def _negotiate_store_prefix(store: Any, rank: int, world_size: int) -> str:
    """Return a key prefix that no previous start of this job has used.

    torchrun keeps its store across restarts, so an early process would read the address of a
    terminated process, and restart counts differ between machines. Only a running main rank can
    respond to a new request id.
    """
    request_id = store.add("seqloom/requests", 1)
    if rank > 0:
        prefix: str = store.get(f"seqloom/responses/{request_id}").decode()
        store.add(f"{prefix}/joined", 1)
        return prefix
    prefix = f"seqloom/attempts/{request_id}"
    while store.add(f"{prefix}/joined", 0) < world_size - 1:
        for index in range(store.add("seqloom/requests", 0)):
            store.set(f"seqloom/responses/{index + 1}", prefix)
        time.sleep(0.01)
    return prefix
