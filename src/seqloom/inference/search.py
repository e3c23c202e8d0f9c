"""The `Decoder` interface, and beam search, sampling, exact search and scoring on it."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from seqloom.data.tokenizer import END, PAD, START

type IntArray = NDArray[np.int64]
type FloatArray = NDArray[np.float32]

_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE = 4, 256  # prefixes in one step of exact search


class Sampling(NamedTuple):
    """Holds the parameters for drawing tokens in proportion to P^(1 / `temperature`).

    Each input has its own generator in `rngs`, so its sample does not depend on its batch.
    """

    temperature: float
    rngs: Sequence[np.random.Generator]

    def draw_noise(self, vocabulary_size: int) -> NDArray[np.float64]:
        """Return Gumbel noise [N, V]. The argmax of log P / `temperature` + noise is a sample."""
        return np.stack([rng.gumbel(size=vocabulary_size) for rng in self.rngs])


class Selection(NamedTuple):
    """Specifies which candidates a decoding step returns.

    Attributes:
        prefix_log_probs: [N, K], added to the tokens' log-probabilities to rank the candidates.
        top_k: The maximum number of candidates for each input.
        min_log_prob: The decoder may omit candidates whose total is at most this value.
        sampling: If given, K and `top_k` are 1, and the candidate is sampled instead of ranked.
        with_attention: Whether to return the attention weights.
    """

    prefix_log_probs: FloatArray
    top_k: int
    min_log_prob: float | None = None
    sampling: Sampling | None = None
    with_attention: bool = False


class Candidates(NamedTuple):
    """Holds each input's B <= `top_k` extensions, by descending total log-probability."""

    prefix_indices: IntArray  # [N, B], numbered n * K + k
    tokens: IntArray  # [N, B]
    log_probs: FloatArray  # [N, B], of `tokens` alone; -inf for an impossible or masked token
    end_log_probs: FloatArray  # [N, K], of END after each prefix, whether or not it is a candidate
    attention: FloatArray | None  # [N, B, S]


class Decoder(Protocol):
    """Defines a conditional language model whose arguments and results are NumPy arrays.

    The encoder output and the state are opaque and stay in the backend. A state holds K prefixes
    for each input, and remains valid after it is passed to `reorder_state`.
    """

    def initialize_state(self, encoder_output: Any) -> Any:
        """Return the state of one empty prefix for each input."""

    def decode_step(
        self,
        tokens: IntArray,
        state: Any,
        selection: Selection,
        allowed_tokens: NDArray[np.bool_] | None = None,
    ) -> tuple[Candidates, Any]:
        """Append `tokens` [N, K] to the prefixes, and return the next candidates and state.

        The first step's tokens are START. `allowed_tokens` broadcasts to [N, K, V] and applies
        before the selection. It does not renormalise the probabilities.
        """

    def reorder_state(self, state: Any, prefix_indices: IntArray) -> Any:
        """Return the state of the prefixes `prefix_indices` [N', K'], numbered n * K + k.

        Each row of `prefix_indices` comes from one input, and the inputs keep their order.
        """

    def score_targets(self, encoder_output: Any, targets: IntArray) -> FloatArray:
        """Return the log-probability [N, T] of each token of `targets` [N, T]."""


@dataclass(frozen=True)
class Hypothesis:
    """Holds an output's token ids and scores."""

    tokens: list[int]  # the last is END, unless `cut_off`
    token_log_probs: list[float]
    score: float
    cut_off: bool = False
    attention: FloatArray | None = None  # [T, S]

    @classmethod
    def from_log_probs(
        cls,
        tokens: list[int],
        token_log_probs: list[float],
        alpha: float,
        attention: FloatArray | None = None,
    ) -> Hypothesis:
        score = normalize_score(sum(token_log_probs), len(tokens), alpha)
        return cls(tokens, token_log_probs, score, tokens[-1] != END, attention)


def normalize_score(log_prob: float, length: int, alpha: float) -> float:
    """Return `log_prob` / `length`^`alpha`, where `length` includes END."""
    return float(log_prob / length**alpha)


def score_outputs(
    decoder: Decoder, encoder_output: Any, targets: IntArray, alpha: float
) -> list[Hypothesis]:
    """Score `targets` [N, T], which are padded with PAD, by the objective of the searches."""
    log_probs = decoder.score_targets(encoder_output, targets).tolist()
    lengths = (targets != PAD).sum(1).tolist()
    return [
        Hypothesis.from_log_probs(tokens[:length], token_log_probs[:length], alpha)
        for tokens, token_log_probs, length in zip(
            targets.tolist(), log_probs, lengths, strict=True
        )
    ]


def run_beam_search(
    decoder: Decoder,
    encoder_output: Any,
    max_lengths: Sequence[int],
    *,
    beam: int,
    alpha: float,
    nbest: int = 1,
    with_attention: bool = False,
    get_key: Callable[[list[int]], Hashable] = tuple,
    sampling: Sampling | None = None,
) -> list[list[Hypothesis]]:
    """Return up to `nbest` outputs for each input, by descending log P / T^`alpha`.

    For an input with no finished hypothesis, return its best unfinished hypotheses.

    Args:
        max_lengths: The maximum length of each input's outputs, including END.
        get_key: Maps token ids to a key. Only the best output of each key is kept.
        sampling: If given, one prefix for each input is extended with sampled tokens.
    """
    limits = np.asarray(max_lengths)
    trellis = _Trellis(len(limits), nbest, alpha, get_key)
    input_indices = np.arange(len(limits))  # of the inputs that are still being searched
    totals = np.zeros((len(limits), 1), np.float32)  # [N, K]; -inf marks an unused slot
    tokens = np.full((len(limits), 1), START)
    live_indices = np.zeros_like(tokens)  # of the live prefixes in the last column
    state = decoder.initialize_state(encoder_output)

    for length in range(1, limits.max() + 1):
        selection = Selection(totals, beam, with_attention=with_attention)
        if sampling:
            rngs = [sampling.rngs[index] for index in input_indices.tolist()]
            selection = selection._replace(top_k=1, sampling=sampling._replace(rngs=rngs))
        candidates, state = decoder.decode_step(tokens, state, selection)
        prefix_indices, tokens = candidates.prefix_indices, candidates.tokens
        totals = totals.take(prefix_indices) + candidates.log_probs
        trellis.append_column(candidates, live_indices.take(prefix_indices))

        trellis.collect_outputs(input_indices, totals, tokens == END)
        is_at_limit = limits[input_indices] == length
        if is_at_limit.any():
            has_no_output = np.array([not trellis.outputs[index] for index in input_indices])
            trellis.collect_outputs(input_indices, totals, (is_at_limit & has_no_output)[:, None])

        # Log P never increases, so a prefix scores at most its log P at the maximum length.
        upper_bounds = totals / limits[input_indices, None] ** alpha
        can_improve = upper_bounds > trellis.score_thresholds[input_indices, None]
        is_live = can_improve & (tokens != END) & ~is_at_limit[:, None]
        active_rows = np.flatnonzero(is_live.any(axis=1))
        if len(active_rows) == 0:
            break
        order = np.argsort(~is_live[active_rows], axis=1, kind="stable")
        live_columns = order[:, : is_live.sum(axis=1).max()]
        live_indices = active_rows[:, None] * is_live.shape[1] + live_columns
        input_indices, tokens = input_indices[active_rows], tokens.take(live_indices)
        totals = np.where(is_live, totals, -np.inf).take(live_indices)
        state = decoder.reorder_state(state, prefix_indices.take(live_indices))
    return trellis.rank_outputs()


class _Trellis:
    """Holds every step's candidates with backpointers, and each input's best outputs so far."""

    def __init__(
        self, input_count: int, nbest: int, alpha: float, get_key: Callable[[list[int]], Hashable]
    ) -> None:
        self._nbest, self._alpha, self._get_key = nbest, alpha, get_key
        self._columns: list[tuple[IntArray, FloatArray, FloatArray | None, IntArray]] = []
        self.outputs: list[dict[Hashable, Hypothesis]] = [{} for _ in range(input_count)]
        self.score_thresholds = np.full(input_count, -np.inf)

    def append_column(self, candidates: Candidates, backpointers: IntArray) -> None:
        """Add a step. `backpointers` [N, B] are flat indices into the previous column."""
        self._columns.append(
            (candidates.tokens, candidates.log_probs, candidates.attention, backpointers)
        )

    def collect_outputs(
        self, input_indices: IntArray, totals: FloatArray, mask: NDArray[np.bool_]
    ) -> None:
        """Merge the last column's candidates where `mask` is true into the n-best lists."""
        scores = totals * normalize_score(1.0, len(self._columns), self._alpha)
        is_better = scores > self.score_thresholds[input_indices, None]
        for index in np.flatnonzero(mask & is_better).tolist():
            input_index = input_indices[index // totals.shape[1]]
            outputs, hypothesis = self.outputs[input_index], self._trace_hypothesis(index)
            key = self._get_key(hypothesis.tokens) if self._nbest > 1 else None
            if key not in outputs or outputs[key].score < hypothesis.score:
                outputs[key] = hypothesis
            if len(outputs) > self._nbest:
                del outputs[min(outputs, key=lambda key: outputs[key].score)]
            if len(outputs) == self._nbest:
                self.score_thresholds[input_index] = min(h.score for h in outputs.values())

    def rank_outputs(self) -> list[list[Hypothesis]]:
        return [sorted(outputs.values(), key=lambda h: -h.score) for outputs in self.outputs]

    def _trace_hypothesis(self, index: int) -> Hypothesis:
        tokens, log_probs, attention_rows = [], [], []
        for column_tokens, column_log_probs, attention, backpointers in reversed(self._columns):
            tokens.append(column_tokens.item(index))
            log_probs.append(column_log_probs.item(index))
            if attention is not None:
                attention_rows.append(attention[divmod(index, attention.shape[1])])
            index = backpointers.item(index)
        weights = np.stack(attention_rows[::-1]) if attention_rows else None
        return Hypothesis.from_log_probs(tokens[::-1], log_probs[::-1], self._alpha, weights)


class ExactSearchResult(NamedTuple):
    """Holds the outcome of exact search for one input."""

    best: Hypothesis | None  # None if no output was found above the score threshold
    is_complete: bool  # no output within the maximum length has a higher score


class _PrefixBlock(NamedTuple):
    """Holds unexpanded prefixes of one length, by descending log-probability."""

    parent_state: Any
    parent_indices: IntArray  # [K]
    tokens: IntArray  # [K, T], beginning with START
    log_probs: FloatArray  # [K, T]
    totals: FloatArray  # [K]

    def slice_rows(self, start: int, stop: int) -> _PrefixBlock:
        arrays: tuple[Any, ...] = self[1:]
        return _PrefixBlock(self.parent_state, *(array[start:stop] for array in arrays))


def run_exact_search(
    decoder: Decoder,
    initial_state: Any,
    input_index: int,
    max_length: int,
    *,
    alpha: float,
    max_nodes: int,
    score_threshold: float = -math.inf,
) -> ExactSearchResult:
    """Find one input's best output by log P / T^`alpha` (Stahlberg and Byrne 2019).

    The search is depth first over blocks of prefixes, and expands at most `max_nodes` prefixes.
    A higher `score_threshold` prunes more prefixes.
    """
    # A step costs little more for a block than for one prefix, but the first descent must finish.
    block_size = max(_MIN_BLOCK_SIZE, min(max_nodes // max_length, _MAX_BLOCK_SIZE))
    # Log P never increases, so a prefix scores at most its log P at the maximum length.
    max_penalty = max_length**alpha
    zero, start = np.zeros(1, np.float32), np.full((1, 1), START)
    stack = [_PrefixBlock(initial_state, np.array([input_index]), start, zero[:, None], zero)]
    best, max_skipped_total, remaining_nodes = None, -math.inf, max_nodes
    while stack:
        block, min_total = stack.pop(), score_threshold * max_penalty
        viable_count = int((block.totals > min_total).sum())
        prefix_count = min(viable_count, block_size, remaining_nodes)
        if prefix_count == 0:
            max_skipped_total = max(max_skipped_total, block.totals.item(0))
            continue
        if prefix_count < viable_count:
            stack.append(block.slice_rows(prefix_count, viable_count))
        remaining_nodes -= prefix_count
        state, parent_indices, tokens, log_probs, totals = block.slice_rows(0, prefix_count)
        # One child beyond the budget bounds all the others. Up to `prefix_count` more are END.
        max_children, length = remaining_nodes + 1, tokens.shape[1]
        candidates, state = decoder.decode_step(
            tokens[None, :, -1],
            decoder.reorder_state(state, parent_indices[None]),
            Selection(totals[None], max_children + prefix_count, min_total),
        )

        end_totals = totals + candidates.end_log_probs[0]
        row = int(end_totals.argmax())
        if (score := normalize_score(end_totals.item(row), length, alpha)) > score_threshold:
            best_log_probs = [*log_probs[row, 1:].tolist(), candidates.end_log_probs.item(0, row)]
            best_tokens = [*tokens[row, 1:].tolist(), END]
            best = Hypothesis.from_log_probs(best_tokens, best_log_probs, alpha)
            score_threshold = score
        if length == max_length or not candidates.tokens.size:
            continue
        totals = totals[candidates.prefix_indices[0]] + candidates.log_probs[0]
        is_viable = (candidates.tokens[0] != END) & (totals > score_threshold * max_penalty)
        children = np.flatnonzero(is_viable)[:max_children]
        if len(children):
            parent_indices = candidates.prefix_indices[0, children]
            tokens = np.column_stack([tokens[parent_indices], candidates.tokens[0, children]])
            child_log_probs = candidates.log_probs[0, children]
            log_probs = np.column_stack([log_probs[parent_indices], child_log_probs])
            stack.append(_PrefixBlock(state, parent_indices, tokens, log_probs, totals[children]))
    return ExactSearchResult(best, max_skipped_total <= score_threshold * max_penalty)
