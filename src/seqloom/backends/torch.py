"""Runs networks with torch: devices, threads, loading, batching and the `Decoder` interface."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqloom.cores import count_available_cores
from seqloom.data.batching import IndexArray, split_batches
from seqloom.data.tokenizer import END
from seqloom.errors import SeqloomError
from seqloom.inference.search import Candidates, Decoder, FloatArray, IntArray, Selection
from seqloom.nn.decoder import TensorDecoder, TopKPruning, shift_right

_MAX_WORKERS = 4  # more would mostly wait for the interpreter lock
_MIN_PARALLEL_ELEMENTS = 1 << 16  # torch splits an operation of this size across its threads
_GPU_BATCH_FACTOR = 16
_TENSOR_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.randn)
_SPARE_ELEMENTS = 1_000_000  # for buffers that are not stored
_SHAPE_MISMATCH = (
    "its sizes, or the vocabularies', do not match the tensor shapes in weights.safetensors"
)


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the device `name`. Raise SeqloomError if it cannot allocate a tensor."""
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:150]
        raise SeqloomError(f"Cannot use the device {name}: {reason}") from error
    return device


class WorkerPool:
    """Runs independent jobs on up to `max_workers` workers, which divide `threads` between them.

    Torch would split each small operation across all cores and wait for the slowest; whole jobs on
    separate cores scale better. The calling thread has a worker's torch settings inside the
    context, and its previous settings are restored on exit.
    """

    def __init__(self, threads: int, device: torch.device, max_workers: int = _MAX_WORKERS) -> None:
        limit = min(threads, max_workers, _MAX_WORKERS) if device.type == "cpu" else 1
        self.worker_count = min(range(limit, limit // 2, -1), key=lambda count: threads % count)
        self.threads = threads
        self._threads_per_worker = threads // self.worker_count
        self._executor = ThreadPoolExecutor(self.worker_count, initializer=self._configure_thread)

    def __enter__(self) -> Self:
        self._previous_threads = torch.get_num_threads()
        self._was_flushing_denormals = sys.float_info.min / 2 == 0  # torch has no getter
        if self._threads_per_worker > 1:
            # OpenMP's threads outlive the context, and inherit the denormal flag when they start.
            torch.set_num_threads(self._threads_per_worker)
            torch.ones(_MIN_PARALLEL_ELEMENTS, dtype=torch.uint8)
        self._configure_thread()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._executor.shutdown(cancel_futures=True)
        finally:
            torch.set_num_threads(self._previous_threads)
            torch.set_flush_denormal(self._was_flushing_denormals)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Return the result of `function` for each item, in order."""
        if self.worker_count == 1:
            return list(map(function, items))
        return list(self._executor.map(function, items))

    def _configure_thread(self) -> None:
        torch.set_num_threads(self._threads_per_worker)
        torch.set_flush_denormal(True)  # denormal arithmetic is about a hundred times slower


def measure_flops(threads: int, device: torch.device) -> float:
    """Return the operations per second of large matrix products, timed for a few milliseconds."""
    size = 384 if device.type == "cpu" else 2_048
    matrix = torch.ones(size, size, device=device)
    durations = []
    with WorkerPool(1, device):
        for _ in range(12):
            start_time = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            durations.append(time.perf_counter() - start_time)
    core_count = min(threads, count_available_cores()) if device.type == "cpu" else 1
    return core_count * 2 * size**3 / min(durations)


def load_networks(
    build_networks: Callable[[], torch.nn.ModuleList], weights: Mapping[str, np.ndarray]
) -> torch.nn.ModuleList:
    """Build networks and load `weights` into them. Raise ValueError early if the shapes differ."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    element_count = sum(tensor.numel() for tensor in tensors.values())
    with torch.random.fork_rng(devices=[]), _AllocationLimit(2 * element_count + _SPARE_ELEMENTS):
        networks = build_networks()
    if _get_shapes(networks.state_dict()) != _get_shapes(tensors):
        raise ValueError(_SHAPE_MISMATCH)
    networks.load_state_dict(tensors)
    return networks.eval()


def validate_ensemble(member_properties: Sequence[Mapping[str, object]]) -> None:
    """Raise SeqloomError, naming the property, unless all members have equal properties."""
    first, *others = member_properties
    for name, value in first.items():
        if any(properties[name] != value for properties in others):
            raise SeqloomError(
                f"The models of an ensemble must share their {name}. Train them on the same data, "
                "with different seeds."
            )


def map_batches[Result](
    process_batch: Callable[[IndexArray], Sequence[Result]],
    lengths: IndexArray,
    costs: IndexArray,
    max_batch_cost: int,
    default: Result,
    device: torch.device,
    threads: int,
) -> list[Result]:
    """Return the result of `process_batch` for each input, or `default` if its length is 0.

    `process_batch` takes input indices, and runs in inference mode.
    """
    # The longest inputs go first, so that no worker is left with a slow batch at the end.
    order = np.argsort(-costs - lengths, kind="stable")
    if device.type != "cpu":
        max_batch_cost *= _GPU_BATCH_FACTOR
    batches = split_batches(order[lengths[order] > 0], costs, max_batch_cost)
    results = [default] * len(lengths)
    with WorkerPool(threads, device, max(1, len(batches))) as pool:
        results_by_batch = pool.map(torch.inference_mode()(process_batch), batches)
    for indices, batch_results in zip(batches, results_by_batch, strict=True):
        for index, result in zip(indices.tolist(), batch_results, strict=True):
            results[index] = result
    return results


class TorchBackend:
    """Implements the parts of `GenerationBackend` that are the same for every torch model."""

    def __init__(
        self, networks: Sequence[torch.nn.Module], decoder: TensorDecoder, device: torch.device
    ) -> None:
        """Move `networks`, which include the modules of `decoder`, to `device`."""
        self.device, self.is_cpu = device, device.type == "cpu"
        self.parameter_count = sum(
            p.numel() for network in networks for p in network.to(device).parameters()
        )
        self.decoder: Decoder = TorchDecoder(decoder, device)

    def find_copyable_indices(self, source_tokens: list[str]) -> list[int]:
        return []

    def map_batches[Result](
        self,
        process_batch: Callable[[IndexArray], Sequence[Result]],
        lengths: IndexArray,
        costs: IndexArray,
        max_batch_cost: int,
        default: Result,
        threads: int,
    ) -> list[Result]:
        return map_batches(
            process_batch, lengths, costs, max_batch_cost, default, self.device, threads
        )


class TorchDecoder:
    """Implements `Decoder` for a `TensorDecoder`, with masking and top-k on its device.

    Gradients must be disabled, as they are inside `map_batches`.
    """

    def __init__(self, decoder: TensorDecoder, device: torch.device) -> None:
        self._decoder, self._device = decoder, device

    def initialize_state(self, encoder_output: Any) -> Any:
        return self._decoder.initialize_state(encoder_output)

    def decode_step(
        self,
        tokens: IntArray,
        state: Any,
        selection: Selection,
        allowed_tokens: NDArray[np.bool_] | None = None,
    ) -> tuple[Candidates, Any]:
        totals, sampling = self._to_tensor(selection.prefix_log_probs), selection.sampling
        # A mask or noise can promote any token. Under a threshold, `top_k` is too large to prune.
        can_prune = allowed_tokens is None and sampling is None and selection.min_log_prob is None
        log_probs, attention, state = self._decoder.compute_step(
            self._to_tensor(tokens),
            state,
            selection.with_attention,
            TopKPruning(totals, selection.top_k) if can_prune else None,
        )
        if allowed_tokens is not None:
            log_probs = log_probs.masked_fill(self._to_tensor(~allowed_tokens), -torch.inf)
        input_count, prefix_count, vocabulary_size = log_probs.shape
        if sampling:
            noise = torch.from_numpy(sampling.draw_noise(vocabulary_size)).to(log_probs)
            indices = (log_probs[:, 0] / sampling.temperature + noise).argmax(1, keepdim=True)
        elif selection.min_log_prob is None:
            indices = _select_top_k(log_probs + totals.unsqueeze(2), selection.top_k)
        else:
            scores = (log_probs + totals.unsqueeze(2)).flatten(1)
            indices = _select_above_threshold(scores, selection.top_k, selection.min_log_prob)
        prefix_indices, next_tokens = np.divmod(indices.cpu().numpy(), vocabulary_size)
        prefix_indices += prefix_count * np.arange(input_count)[:, None]
        if attention is not None:
            attention = attention.flatten(0, 1)[self._to_tensor(prefix_indices)]
        candidates = Candidates(
            prefix_indices,
            next_tokens,
            log_probs.flatten(1).gather(1, indices).cpu().numpy(),
            log_probs.select(2, END).cpu().numpy(),
            None if attention is None else attention.cpu().numpy(),
        )
        return candidates, state

    def reorder_state(self, state: Any, prefix_indices: IntArray) -> Any:
        return self._decoder.reorder_state(state, self._to_tensor(prefix_indices))

    def score_targets(self, encoder_output: Any, targets: IntArray) -> FloatArray:
        ids = self._to_tensor(targets)
        log_probs = self._decoder.compute_log_probs(encoder_output, shift_right(ids))
        return log_probs.gather(2, ids[:, :, None])[:, :, 0].cpu().numpy()

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def _select_top_k(scores: Tensor, top_k: int) -> Tensor:
    """Return the indices [N, B], numbered k * V + v, of each input's highest `scores` [N, K, V]."""
    # The top k candidates use only the k tokens with the highest maxima over the prefixes.
    # Selecting those first sorts V values instead of K * V.
    _, prefix_count, vocabulary_size = scores.shape
    shortlist = scores.amax(1).topk(min(top_k, vocabulary_size), sorted=False).indices
    scores = scores.gather(2, shortlist[:, None].expand(-1, prefix_count, -1)).flatten(1)
    best = scores.topk(min(top_k, scores.shape[1])).indices
    tokens = shortlist.gather(1, best % shortlist.shape[1])
    return tokens.add_(best // shortlist.shape[1], alpha=vocabulary_size)


def _select_above_threshold(scores: Tensor, top_k: int, threshold: float) -> Tensor:
    """Return the top indices [N, B] of `scores` [N, K * V], among columns above `threshold`."""
    columns = (scores > threshold).nonzero().select(1, 1)
    if scores.shape[0] > 1:
        columns = torch.unique(columns)
    return columns.take(scores.index_select(1, columns).topk(min(top_k, columns.shape[0])).indices)


class _AllocationLimit(TorchFunctionMode):
    """Raises before this thread's tensor factories exceed `max_elements` in total.

    Building on the meta device would give exact shapes, but its imports take over a second.
    """

    def __init__(self, max_elements: int) -> None:
        super().__init__()
        self._remaining_elements = max_elements

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in _TENSOR_FACTORIES and args:
            self._remaining_elements -= math.prod(args if isinstance(args[0], int) else args[0])
            if self._remaining_elements < 0:
                raise ValueError(_SHAPE_MISMATCH)
        return func(*args, **(kwargs or {}))


def _get_shapes(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
