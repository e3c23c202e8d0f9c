"""Batches a backend's inputs for search and scoring, and detokenises the results."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from seqloom.config import SearchConfig
from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.data.tokenizer import UNKNOWN
from seqloom.errors import SeqloomError, check_range, format_list, warn
from seqloom.inference.search import (
    Decoder,
    Hypothesis,
    Sampling,
    run_beam_search,
    run_exact_search,
    score_outputs,
)
from seqloom.limits import MAX_BEAM_TIMES_UNITS

# A batch's cost is prefixes times source positions. Short inputs are rounded up, because each
# prefix also holds a score for every target token.
_MAX_BATCH_COST, _MIN_POSITIONS = 6_000, 16
_SCORES_PER_POSITION, _MIN_POSITIONS_PER_SCORED_TOKEN = 2_000, 4
_MIN_PARAMETERS_FOR_INTRA_OP_THREADS, _MIN_INPUTS_PER_THREAD = 5_000_000, 6


@dataclass(frozen=True)
class Prediction:
    """Holds an output and its scores.

    Attributes:
        score: log_prob / T^alpha, where T is the length of token_log_probs.
        tokens: The output in the model's units.
        token_log_probs: A value for each token and, unless `cut_off`, for the end symbol.
        cut_off: Whether the output reached its maximum length without an end symbol.
        source_tokens: The input in the model's units.
        attention: If requested, a row for each of token_log_probs, with a weight for each source
            token and for the end of the source.
    """

    text: str
    score: float = 0.0
    log_prob: float = 0.0
    tokens: list[str] = field(default_factory=list)
    token_log_probs: list[float] = field(default_factory=list)
    cut_off: bool = False
    source_tokens: list[str] = field(default_factory=list)
    attention: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the entry of an n-best list in `predict --json`."""
        values: dict[str, Any] = {
            "text": self.text,
            "score": self.score,
            "log_prob": self.log_prob,
            "tokens": self.tokens,
            "token_log_probs": self.token_log_probs,
            "cut_off": self.cut_off,
        }
        if self.attention is not None:
            values["attention"] = self.attention.astype(float).round(4).tolist()
        return values


class Vocabulary(Protocol):
    """Defines the part of `Tokenizer` that generation uses."""

    @property
    def units(self) -> tuple[str, ...]: ...

    def __len__(self) -> int: ...

    def split(self, text: str) -> list[str]: ...

    def encode(self, symbols: Iterable[str]) -> list[int]: ...

    def decode(self, ids: Iterable[int], unknowns: Iterator[str]) -> list[str]: ...

    def join(self, symbols: Iterable[str]) -> str: ...


class PreparedInputs(NamedTuple):
    """Holds tokenised inputs, and a function that runs the encoder on a batch of them."""

    tokens: list[list[str]]
    lengths: IndexArray  # in encoder positions; 0 for an input that is skipped
    max_lengths: IndexArray  # of the outputs, including END
    unknown_tokens: set[str]
    encode_batch: Callable[[IndexArray], Any]


class GenerationBackend(Protocol):
    """Defines what `Generator` requires of a model and of the library that runs it."""

    decoder: Decoder
    parameter_count: int
    is_cpu: bool

    @property
    def target(self) -> Vocabulary: ...

    def prepare_inputs(self, inputs: Sequence[Any], config: SearchConfig) -> PreparedInputs:
        """Tokenise `inputs`, and compute the maximum lengths of their outputs."""

    def find_copyable_indices(self, source_tokens: list[str]) -> list[int]:
        """Return the indices of the source tokens that a generated UNKNOWN may copy."""

    def map_batches[Result](
        self,
        process_batch: Callable[[IndexArray], Sequence[Result]],
        lengths: IndexArray,
        costs: IndexArray,
        max_batch_cost: int,
        default: Result,
        threads: int,
    ) -> list[Result]:
        """Return the result of `process_batch` for each input, or `default` if its length is 0."""


class _Batch(NamedTuple):
    input_indices: IndexArray
    encoder_output: Any
    source_tokens: list[list[str]]
    max_lengths: list[int]


@dataclass(frozen=True)
class Generator:
    """Runs search and scoring on a backend. A blank input gets a blank output."""

    backend: GenerationBackend
    threads: int
    quiet: bool = False  # suppresses the warning about unknown tokens

    def search(
        self,
        inputs: Sequence[Any],
        config: SearchConfig,
        *,
        nbest: int = 1,
        with_attention: bool = False,
    ) -> list[list[Prediction]]:
        """Return up to `nbest` outputs of beam search for each input, best first."""
        distinct_inputs = list(dict.fromkeys(inputs))
        nbest_lists = self._map_batches(
            lambda batch: self._search_batch(batch, config, nbest, with_attention),
            distinct_inputs,
            config,
            [Prediction("")],
        )
        outputs_by_input = dict(zip(distinct_inputs, nbest_lists, strict=True))
        return [list(outputs_by_input[item]) for item in inputs]

    def sample_outputs(
        self, inputs: Sequence[str], config: SearchConfig, temperature: float, seed: int | None
    ) -> list[Prediction]:
        """Return one random output for each input."""
        check_range("temperature", temperature, 0.001, 1_000)
        check_range("seed", seed or 0, 0, 2**32 - 1)
        seeds = np.random.SeedSequence(seed).spawn(len(inputs))

        def sample_batch(batch: _Batch) -> list[Prediction]:
            rngs = [np.random.default_rng(seeds[index]) for index in batch.input_indices]
            nbest_lists = self._search_batch(batch, config, sampling=Sampling(temperature, rngs))
            return [sample for (sample,) in nbest_lists]

        return self._map_batches(sample_batch, inputs, config, Prediction(""))

    def score_outputs(
        self, inputs: Sequence[str], outputs: Sequence[Prediction], config: SearchConfig
    ) -> list[Prediction]:
        """Return `outputs` with their scores, which are -inf if the model cannot generate them."""
        backend = self.backend
        id_lists = [backend.target.encode(output.tokens) for output in outputs]
        targets = PackedSequences.from_lists(id_lists)
        is_cut_off = np.array([output.cut_off for output in outputs], dtype=bool)
        lengths = np.where(is_cut_off, targets.lengths - 1, targets.lengths)
        targets = replace(targets, lengths=lengths)

        def score_batch(batch: _Batch) -> list[Prediction | None]:
            padded = targets.pad_rows(batch.input_indices)
            hypotheses = score_outputs(backend.decoder, batch.encoder_output, padded, config.alpha)
            return [
                _create_prediction(hypothesis, source, outputs[index].text, outputs[index].tokens)
                for index, hypothesis, source in zip(
                    batch.input_indices, hypotheses, batch.source_tokens, strict=True
                )
            ]

        token_cost = max(
            _MIN_POSITIONS_PER_SCORED_TOKEN, len(backend.target) // _SCORES_PER_POSITION
        )
        predictions = self._map_batches(
            score_batch, inputs, replace(config, beam=1), None, token_cost * lengths
        )
        results = []
        for output, ids, result in zip(outputs, id_lists, predictions, strict=True):
            is_possible = result is not None or not output.text
            result = result or Prediction(output.text, tokens=output.tokens)
            if is_possible and UNKNOWN in ids:  # an out-of-vocabulary token can only be copied
                source = result.source_tokens
                unknown = {t for t, i in zip(output.tokens, ids, strict=True) if i == UNKNOWN}
                is_possible = unknown <= {source[i] for i in backend.find_copyable_indices(source)}
            if not is_possible:
                result = replace(result, score=-math.inf, log_prob=-math.inf)
            results.append(result)
        return results

    def search_exactly(
        self,
        inputs: Sequence[str],
        score_thresholds: Sequence[float],
        config: SearchConfig,
        max_nodes: int,
    ) -> list[tuple[Prediction | None, bool]]:
        """Return each input's best output above its threshold, and whether the search finished."""
        decoder = self.backend.decoder

        def search_batch(batch: _Batch) -> list[tuple[Prediction | None, bool]]:
            state, results = decoder.initialize_state(batch.encoder_output), []
            for row, input_index in enumerate(batch.input_indices):
                best, is_complete = run_exact_search(
                    decoder,
                    state,
                    row,
                    batch.max_lengths[row],
                    alpha=config.alpha,
                    max_nodes=max_nodes,
                    score_threshold=score_thresholds[input_index],
                )
                output = self._detokenize_output(best, batch.source_tokens[row]) if best else None
                results.append((output, is_complete))
            return results

        # Each input is slow, so small batches balance the workers and keep Ctrl-C responsive.
        return self._map_batches(
            search_batch, inputs, replace(config, beam=1), (None, True), _MAX_BATCH_COST // 5
        )

    def _search_batch(
        self,
        batch: _Batch,
        config: SearchConfig,
        nbest: int = 1,
        with_attention: bool = False,
        sampling: Sampling | None = None,
    ) -> list[list[Prediction]]:
        backend, target = self.backend, self.backend.target
        can_copy = any(map(backend.find_copyable_indices, batch.source_tokens))
        nbest_lists = run_beam_search(
            backend.decoder,
            batch.encoder_output,
            batch.max_lengths,
            beam=config.beam,
            alpha=config.alpha,
            nbest=nbest,
            with_attention=with_attention or can_copy,
            get_key=lambda ids: target.join(target.decode(ids, repeat("\0"))),
            sampling=sampling,
        )
        return [
            [self._detokenize_output(h, source, with_attention) for h in hypotheses]
            for hypotheses, source in zip(nbest_lists, batch.source_tokens, strict=True)
        ]

    def _detokenize_output(
        self, hypothesis: Hypothesis, source: list[str], with_attention: bool = False
    ) -> Prediction:
        """Convert ids to text. Each UNKNOWN copies the source token with the most attention."""
        attention, target = hypothesis.attention, self.backend.target
        indices = self.backend.find_copyable_indices(source) if UNKNOWN in hypothesis.tokens else []
        if indices and attention is not None:
            rows = attention[np.equal(hypothesis.tokens, UNKNOWN)]
            indices = [indices[row[indices].argmax()] for row in rows]
        tokens = target.decode(hypothesis.tokens, cycle([source[i] for i in indices] or [""]))
        prediction = _create_prediction(hypothesis, source, target.join(tokens), tokens)
        if with_attention and attention is not None:
            return replace(prediction, attention=attention[:, : len(source) + 1])
        return prediction

    def _map_batches[Result](
        self,
        process_batch: Callable[[_Batch], list[Result]],
        inputs: Sequence[Any],
        config: SearchConfig,
        default: Result,
        extra_costs: IndexArray | int = 0,
    ) -> list[Result]:
        backend, beam = self.backend, config.beam
        prepared = backend.prepare_inputs(inputs, config)
        max_length = np.maximum(prepared.lengths, prepared.max_lengths).max(initial=0)
        if beam * max_length > MAX_BEAM_TIMES_UNITS:
            raise SeqloomError(
                f"A beam of {beam:,} is too wide for inputs or outputs of up to {max_length:,} "
                f"units: their product is limited to {MAX_BEAM_TIMES_UNITS:,}."
            )
        if not self.quiet:
            warn_unknown_tokens(prepared.unknown_tokens)

        def process_indices(indices: IndexArray) -> list[Result]:
            tokens = [prepared.tokens[index] for index in indices]
            max_lengths = prepared.max_lengths[indices].tolist()
            return process_batch(
                _Batch(indices, prepared.encode_batch(indices), tokens, max_lengths)
            )

        costs = beam * np.maximum(prepared.lengths + extra_costs, _MIN_POSITIONS)
        max_cost, threads = _MAX_BATCH_COST, self.threads
        if backend.is_cpu and backend.parameter_count < _MIN_PARAMETERS_FOR_INTRA_OP_THREADS:
            # The operations are too small to split, so each thread needs a batch of its own.
            threads = max(1, min(threads, len(inputs) // _MIN_INPUTS_PER_THREAD))
            max_cost = min(max_cost, math.ceil(len(inputs) / threads) * int(costs.max(initial=0)))
        return backend.map_batches(
            process_indices, prepared.lengths, costs, max_cost, default, threads
        )


def warn_unknown_tokens(tokens: set[str]) -> None:
    if names := [f"{t!r} (U+{ord(t):04X})" if len(t) == 1 else repr(t) for t in sorted(tokens)]:
        warn(f"Not seen in training, so read as unknown: {format_list(names)}.")


def _create_prediction(
    hypothesis: Hypothesis, source_tokens: list[str], text: str, tokens: list[str]
) -> Prediction:
    log_probs = hypothesis.token_log_probs
    return Prediction(
        text, hypothesis.score, sum(log_probs), tokens, log_probs, hypothesis.cut_off, source_tokens
    )
