"""Implement `seqloom score`."""

import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from seqloom.cli.options import Flag, print_json
from seqloom.data.text import STANDARD_INPUT
from seqloom.errors import SeqloomError, UnsupportedOptionError
from seqloom.metrics.bleu import Bleu, NgramCount
from seqloom.metrics.reading import get_source_name, read_corpora
from seqloom.metrics.resampling import Resampling
from seqloom.metrics.systems import SystemScore, create_metrics, score_systems
from seqloom.report.layout import Section

logger = logging.getLogger(__name__)

Explanation = Iterable[list[list[NgramCount]]]  # by sentence, then by order
_BLEU_GROUP, _COMPARISON_GROUP = Parameter(group="BLEU"), Parameter(group="Comparing systems")


def score(
    outputs: Annotated[list[str] | None, Parameter(name="OUTPUT")] = None,
    /,
    *,
    ref: list[str],
    metric: list[str] | None = None,
    tokenize: str | None = None,
    lowercase: Flag = False,
    sentences: Flag = False,
    json: Flag = False,
    normalize: bool | None = None,
    ids: bool | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    explain: Annotated[Flag, _BLEU_GROUP] = False,
    order: Annotated[int | None, _BLEU_GROUP] = None,
    smooth: Annotated[str | None, _BLEU_GROUP] = None,
    smooth_value: Annotated[float | None, _BLEU_GROUP] = None,
    intervals: Annotated[bool | None, _COMPARISON_GROUP] = None,
    test: Annotated[str, _COMPARISON_GROUP] = Resampling.test,
    resamples: Annotated[int, _COMPARISON_GROUP] = Resampling.resamples,
    seed: Annotated[int, _COMPARISON_GROUP] = Resampling.seed,
) -> None:
    """Score files of outputs against references, in percent.

    Args:
        outputs: A file for each system, with one output per line. By default, standard input.
        ref: A file with one reference per line. Repeat the flag for more references.
        metric: bleu (the default), chrf, chrf++, wer, cer, exact, rouge-l or cider-d. Repeat the
            flag, or separate the names with commas.
        tokenize: The tokenizer: 13a, intl, zh, char or none. By default 13a for BLEU; wer,
            rouge-l and cider-d split at spaces.
        lowercase: Ignore case.
        sentences: Print the score of each line, with tabs between systems and metrics.
        json: Print a JSON list, with an object for each system and metric.
        normalize: Compose accents (NFC) first. By default, only where the files disagree.
        ids: Pair the lines by their utterance ids, `id text` or `text (id)`, and score only the
            text. By default, if the files have such ids.
        encoding: The encoding of the files.
        threads: The number of threads. By default, one for each available core.
        explain: Show the count and clipped count of each n-gram, and the brevity penalty.
        order: The maximum n-gram order; by default 4.
        smooth: The smoothing method: exp (the default), floor, add-k or none.
        smooth_value: The smoothing constant; by default 0.1 for floor and 1 for add-k.
        intervals: Print 95% intervals, and test each system against the first. By default, when
            there are several systems.
        test: The significance test: bootstrap or randomization.
        resamples: The number of resampled test sets.
        seed: The random seed for resampling.
    """
    metrics = create_metrics(
        [name for names in metric or ["bleu"] for name in names.split(",")],
        lowercase=lowercase,
        tokenize=tokenize,
        order=order,
        smooth=smooth,
        smooth_value=smooth_value,
    )
    bleu = next((candidate for candidate in metrics if isinstance(candidate, Bleu)), None)
    if explain and not bleu:
        raise UnsupportedOptionError(["explain"], "these metrics; add --metric bleu")
    if explain and sentences and not json:
        raise UnsupportedOptionError(["sentences"], "--explain, which prints each line's score")
    if not outputs and sys.stdin.isatty():
        raise SeqloomError("Pass a file of outputs, or pipe the outputs to standard input.")
    paths = [Path(path) for path in outputs or [STANDARD_INPUT]]
    resampling = _resolve_resampling(Resampling(test, resamples, seed), intervals, len(paths))
    system_names = list(map(get_source_name, paths))
    systems = list(zip(system_names, paths, strict=True))
    corpora = read_corpora(systems, [Path(path) for path in ref], None, normalize, encoding, ids)
    results = score_systems(system_names, corpora, metrics, resampling, threads)
    explanations: dict[int, Explanation] = {}  # by index in `results`
    if explain and bleu:
        bleu_indices = range(metrics.index(bleu), len(results), len(metrics))
        explanations = dict(zip(bleu_indices, map(bleu.explain_sentences, corpora), strict=True))
    if json:
        print_json(
            [
                _serialize_result(result, sentences, explanations.get(index))
                for index, result in enumerate(results)
            ]
        )
    elif sentences:
        logger.info(_format_summary(results))
        for row in zip(*(result.sentences.tolist() for result in results), strict=True):
            print("\t".join(f"{sentence_score:.2f}" for sentence_score in row))
    else:
        for index, explanation in explanations.items():
            _print_sentence_ngrams(results[index], explanation)
            _print_corpus_precisions(results[index])
        print(_format_summary(results))


def _resolve_resampling(
    resampling: Resampling, intervals: bool | None, system_count: int
) -> Resampling | None:
    """Return `resampling` if intervals are requested or implied, or else None."""
    overridden_names = [
        name
        for name in ("test", "resamples", "seed")
        if getattr(resampling, name) != getattr(Resampling, name)
    ]
    if intervals is None:
        intervals = system_count > 1 or bool(overridden_names)
    if overridden_names and not intervals:
        raise UnsupportedOptionError(overridden_names, "--no-intervals")
    return resampling if intervals else None


def _serialize_result(
    result: SystemScore, include_sentences: bool, explanation: Explanation | None
) -> dict[str, Any]:
    record = {
        "system": result.system,
        "metric": result.metric,
        "score": result.score,
        "signature": result.signature,
        "note": result.note,
        "details": result.details or None,
        "interval": result.interval,
        "p_value": result.p_value,
        "sentences": result.sentences.tolist() if include_sentences else None,
    }
    if explanation is not None:
        record["explanation"] = [
            [list(map(_serialize_ngram, ngrams)) for ngrams in orders] for orders in explanation
        ]
    return {key: value for key, value in record.items() if value is not None}


def _serialize_ngram(ngram: NgramCount) -> dict[str, str | int]:
    return {"text": ngram.text, "occurrences": ngram.output_count, "clipped": ngram.clipped_count}


def _format_summary(results: Sequence[SystemScore]) -> str:
    """Return a section for each metric, with its signature and a line for each system."""
    rows_by_title: dict[str, list[list[str]]] = {}
    has_p_values = any(result.p_value is not None for result in results)
    for result in results:
        cells, note = [result.system, f"{result.score:6.2f}"], result.note
        if result.interval:
            cells.append("95% interval {:5.2f} to {:5.2f}".format(*result.interval))
        if has_p_values:
            cells.append("baseline" if result.p_value is None else f"p = {result.p_value:.2g}")
        if not note and "precisions" in result.details:
            precisions = "/".join(f"{precision:.1f}" for precision in result.details["precisions"])
            note = f"{precisions}, brevity penalty {result.details['brevity_penalty']:.3f}"
        cells.append(f"({note})" if note else "")
        rows_by_title.setdefault(f"{result.metric}  {result.signature}", []).append(cells)
    return "\n".join(
        str(Section(title, rows=rows, text_columns=(0, 2, 3, 4)))
        for title, rows in rows_by_title.items()
    )


def _print_sentence_ngrams(result: SystemScore, explanation: Explanation) -> None:
    sentences = zip(explanation, result.sentences, strict=True)
    for line_number, (orders, sentence_score) in enumerate(sentences, 1):
        rows = [["precision", "count", "clipped", "n-gram"]]
        for order, ngrams in enumerate(orders, 1):
            order_rows = [["", str(count), str(clipped), text] for text, count, clipped in ngrams]
            if order_rows:
                clipped_total = sum(ngram.clipped_count for ngram in ngrams)
                output_total = sum(ngram.output_count for ngram in ngrams)
                order_rows[0][0] = f"p{order} = {clipped_total}/{output_total}"
            rows += order_rows
        title = f"{result.system}, line {line_number}: sentence BLEU {sentence_score:.2f}"
        print(Section(title, rows=rows, text_columns=(0, 3)), end="\n\n")


def _print_corpus_precisions(result: SystemScore) -> None:
    details = result.details
    print(f"{result.system}, all lines:")
    orders = zip(details["matches"], details["ngrams"], details["precisions"], strict=True)
    for order, (match_count, ngram_count, precision) in enumerate(orders, 1):
        print(f"  p{order} = {match_count:,}/{ngram_count:,} = {precision:.2f}%")
    output_length, reference_length = details["output_length"], details["reference_length"]
    print(f"  output length {output_length:,}, closest reference length {reference_length:,}")
    penalty = f"{details['brevity_penalty']:.4f}"
    if 0 < output_length < reference_length:
        penalty = f"exp(1 - {reference_length:,}/{output_length:,}) = {penalty}"
    print(f"  brevity penalty = {penalty}", end="\n\n")
