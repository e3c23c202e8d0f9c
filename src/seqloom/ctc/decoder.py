"""Provide `Decoder`, the public interface to CTC search, alignment and tuning."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Self, Unpack

from seqloom.cores import resolve_threads
from seqloom.ctc.alignment import AlignmentError, LatticeBuilder, find_best_steps, sum_alignments
from seqloom.ctc.beam import PrefixSearch, Stream
from seqloom.ctc.labels import Labels, LabelSource, normalize_for_matching
from seqloom.ctc.language_model import LanguageModel
from seqloom.ctc.options import SearchKeywords, SearchOptions
from seqloom.ctc.scores import ScoreMatrix, ScoreSource
from seqloom.ctc.search_tables import apply_options, build_search_tables
from seqloom.ctc.transcript import Transcript, collect_words
from seqloom.ctc.tuning import Tuning, tune_weights
from seqloom.errors import SeqloomError, check_range, format_count, warn
from seqloom.files import StrPath
from seqloom.limits import MAX_BEAM

_BATCH_SIZE_PER_THREAD = 64


class Decoder:
    """Convert a CTC model's scores into text. A decoder is thread-safe.

    Scores are a matrix [frames, labels], or the path of a .npy file that holds one.

    Args:
        labels: The text of each column: a list, a mapping from text to column, a JSON file with
            either, or a file of `token id` lines.
        blank: The column of the blank. Required unless its label is "", <blank> or <pad>.
        lm: A language model, or the path of its ARPA file.
        hotwords: Words and phrases to boost: a list, or a file with one per line.
        options: Fields of `SearchOptions`.
    """

    def __init__(
        self,
        labels: LabelSource,
        *,
        blank: int | None = None,
        lm: LanguageModel | StrPath | None = None,
        hotwords: StrPath | Iterable[str] | None = None,
        **options: Unpack[SearchKeywords],
    ) -> None:
        self._has_lm, self._has_hotwords = lm is not None, hotwords is not None
        self._set_options(SearchOptions(**options))
        self._labels = Labels(labels, blank)
        self._lattice_builder = LatticeBuilder(self._labels)
        model = LanguageModel(lm) if isinstance(lm, str | os.PathLike) else lm
        self._tables, self._initial_prefix = build_search_tables(
            self._lattice_builder, model, () if hotwords is None else hotwords
        )

    @property
    def options(self) -> SearchOptions:
        return self._options

    def using(self, **options: Unpack[SearchKeywords]) -> Self:
        """Return a copy with other search `options`, which shares this decoder's tables."""
        return self._copy_with_options(replace(self._options, **options))

    def decode(self, scores: ScoreSource) -> Transcript:
        """Return the best text for `scores`."""
        return self.search(scores, nbest=1)[0]

    def search(self, scores: ScoreSource, *, nbest: int) -> list[Transcript]:
        """Return up to `nbest` distinct texts, best first, from a beam of at least `nbest`."""
        try:
            search = self._search_pools[nbest].pop()
        except LookupError:
            search = self._create_search(nbest)
        search.consume_frames(scores)
        transcripts = search.collect_transcripts()
        search.reset_state()
        self._search_pools.setdefault(nbest, []).append(search)
        return transcripts

    def search_many(
        self, inputs: Iterable[ScoreSource], *, nbest: int = 1, threads: int | None = None
    ) -> Iterator[list[Transcript]]:
        """Yield the result of `search` for each of `inputs`, in order, using `threads`."""
        return _map_inputs(partial(self.search, nbest=nbest), inputs, threads)

    def decode_many(
        self, inputs: Iterable[ScoreSource], *, threads: int | None = None
    ) -> list[Transcript]:
        """Return the best text for each of `inputs`, using `threads`."""
        return [transcripts[0] for transcripts in self.search_many(inputs, threads=threads)]

    def stream(self) -> Stream:
        """Start decoding an input whose frames arrive in chunks."""
        return Stream(self._create_search(nbest=1))

    def log_prob(self, scores: ScoreSource, text: str | Sequence[int]) -> float:
        """Return log P(`text`) under the network alone, summed over all of its alignments.

        For label ids, this is their negated CTC loss. It is -inf if there are too few frames.
        """
        matrix = ScoreMatrix(scores, len(self._labels))
        return sum_alignments(matrix, self._lattice_builder.build_lattice(text), self._labels)

    def align(self, scores: ScoreSource, text: str | Sequence[int]) -> Transcript:
        """Align `text` with `scores`. Return the best alignment's decoded text and word frames."""
        labels, matrix = self._labels, ScoreMatrix(scores, len(self._labels))
        lattice = self._lattice_builder.build_lattice(text)
        if (log_prob := sum_alignments(matrix, lattice, labels)) == -math.inf:
            raise AlignmentError(
                f"The text cannot be aligned with {format_count(len(matrix), 'frame')}. It needs "
                "one for each label, and one more between repeated labels."
            )
        steps = find_best_steps(matrix, lattice, labels)
        find_words = partial(collect_words, steps, labels)
        return Transcript(labels.decode_text(steps["label"]), log_prob, log_prob, find_words)

    def align_many(
        self, inputs: Sequence[ScoreSource], texts: Sequence[str], *, threads: int | None = None
    ) -> list[Transcript | None]:
        """Align each of `inputs` with its text. A failed alignment gives None and a warning."""

        def align_input(index: int) -> Transcript | AlignmentError:
            try:
                return self.align(inputs[index], texts[index])
            except AlignmentError as error:
                return error

        texts = _validate_texts(texts, len(inputs))
        results = list(_map_inputs(align_input, range(len(inputs)), threads))
        if not any(isinstance(result, Transcript) for result in results):
            raise AlignmentError(f"No text could be aligned. Text 1: {results[0]}")
        for number, (source, result) in enumerate(zip(inputs, results, strict=True), 1):
            if isinstance(result, AlignmentError):
                origin = f", for {source}" if isinstance(source, str | os.PathLike) else ""
                warn(f"Skipped text {number}{origin}. {result}")
        return [result if isinstance(result, Transcript) else None for result in results]

    def tune(
        self, inputs: Sequence[ScoreSource], texts: Sequence[str], *, threads: int | None = None
    ) -> Tuning:
        """Set the language-model weights that minimize the word error rate on `inputs`."""
        from seqloom.metrics import ErrorRate

        if not self._has_lm:
            raise SeqloomError("Tuning requires a language model; pass one with --lm.")
        labels, metric = self._labels, ErrorRate(characters=False)

        def normalize_words(text: str) -> str:
            return normalize_for_matching(" ".join(labels.split_words(text)), labels.is_cased)

        def compute_error_rate(options: SearchOptions) -> float:
            transcripts = self._copy_with_options(options).decode_many(inputs, threads=threads)
            outputs = [normalize_words(transcript.text) for transcript in transcripts]
            return metric.score(outputs, references).score

        references = list(map(normalize_words, _validate_texts(texts, len(inputs))))
        best_options, tuning = tune_weights(compute_error_rate, self._options)
        self._set_options(best_options)
        return tuning

    def _set_options(self, options: SearchOptions) -> None:
        options.validate_weights(has_lm=self._has_lm, has_hotwords=self._has_hotwords)
        self._options = options
        # Idle searches by `nbest`, which are reused because their allocation is slow.
        self._search_pools: dict[int, list[PrefixSearch]] = {}

    def _copy_with_options(self, options: SearchOptions) -> Self:
        decoder = copy(self)
        decoder._set_options(options)
        return decoder

    def _create_search(self, nbest: int) -> PrefixSearch:
        check_range("nbest", nbest, 1, MAX_BEAM)
        tables = apply_options(self._tables, self._options, nbest)
        return PrefixSearch(self._labels, tables, self._initial_prefix, nbest)


def _map_inputs[Input, Result](
    function: Callable[[Input], Result], inputs: Iterable[Input], threads: int | None
) -> Iterator[Result]:
    """Yield `function` of each input in order, reading a bounded number of inputs ahead."""
    if isinstance(inputs, str | os.PathLike):
        raise SeqloomError("inputs must be a list of matrices or of paths, not one path.")
    if (threads := resolve_threads(threads)) == 1:
        yield from map(function, inputs)
        return
    with ThreadPoolExecutor(threads) as pool:
        for batch in batched(inputs, threads * _BATCH_SIZE_PER_THREAD, strict=False):
            yield from pool.map(function, batch)


def _validate_texts(texts: Sequence[str], input_count: int) -> Sequence[str]:
    """Return exactly `input_count` of `texts`, dropping a file's trailing blank lines."""
    if not "".join(texts[input_count:]).strip():
        texts = texts[:input_count]
    if isinstance(texts, str) or len(texts) != input_count or not input_count:
        actual = "one string" if isinstance(texts, str) else format_count(len(texts), "text")
        raise SeqloomError(
            f"Expected one text per matrix, in the same order; found {actual} for {input_count:,}."
        )
    return texts
