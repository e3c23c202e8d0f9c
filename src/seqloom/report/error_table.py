"""Build the data of a report's error table, which error_table.js renders.

An output or a reference is a list of text segments. The odd-indexed segments are differences.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from seqloom.data.manifests import RECORDINGS
from seqloom.data.spans import OUTSIDE
from seqloom.evaluation.analysis import (
    AlignedSegment,
    align_texts,
    find_nearest_reference,
    has_repetition,
)
from seqloom.evaluation.diagnosis import Diagnosis
from seqloom.evaluation.results import Case, Evaluation
from seqloom.report.page import encode_pixels

_MAX_PIXELS = 6_000_000  # about 8 MB in base64

type Row = dict[str, Any]


def build_error_table(evaluation: Evaluation, diagnosis: Diagnosis | None) -> dict[str, Any]:
    """Return a row for each incorrect case or, for a language model, for each line."""
    if evaluation.context.metric is None:
        title = "Lines, the most surprising first"
        cases = sorted(evaluation.cases, key=lambda case: case.output.score)
        rows = list(map(_build_likelihood_row, cases))
    else:
        title, cases = "Errors", [case for case in evaluation.cases if not case.is_correct]
        rows = _build_error_rows(cases, evaluation, diagnosis)
    value_names = list(rows[0]["values"]) if rows else []
    for row in rows:
        values = row["values"].values()
        row["values"] = [round(value, 3) if math.isfinite(value) else None for value in values]
    return {
        "title": title,
        "value_names": value_names,
        "omitted_plot_count": 0 if evaluation.context.has_image_inputs else _add_plots(rows, cases),
        "rows": rows,
    }


def _build_error_rows(
    cases: list[Case], evaluation: Evaluation, diagnosis: Diagnosis | None
) -> list[Row]:
    units = evaluation.context.units
    if units == "labels":
        return list(map(_build_label_row, cases))
    if units == "tags":
        return list(map(_build_tag_row, cases))
    if diagnosis:
        return [
            _build_text_row(
                mistake.case,
                mistake.reference,
                units,
                [mistake.verdict.replace("_", " ")],
                {"score gap": mistake.case.output.score - mistake.reference_score},
            )
            for mistake in diagnosis.mistakes
        ]
    is_speech = evaluation.context.modality is RECORDINGS
    return [
        _build_text_row(
            case,
            find_nearest_reference(case),
            units,
            [],
            {"seconds": case.output.seconds} if is_speech else {"score": case.output.score},
        )
        for case in cases
    ]


def _build_likelihood_row(case: Case) -> Row:
    return _build_row(case, [], {"log P": case.output.log_prob, "log P a token": case.output.score})


def _build_label_row(case: Case) -> Row:
    output, (reference,) = case.output.text, case.references
    values = {"probability": case.output.probabilities[output]}
    row = _build_row(case, [f"{reference} taken for {output}"], values)
    return row | {"output": [output], "reference": [reference]}


def _build_tag_row(case: Case) -> Row:
    def format_token(token: str, tag: str) -> str:
        return f" {token}" if tag == OUTSIDE else f" {token}/{tag}"

    tokens, reference_tags = case.output.tokens, case.references[0].split(" ")
    pairs = zip(
        map(format_token, tokens, reference_tags, strict=True),
        map(format_token, tokens, case.output.tags, strict=True),
        strict=True,
    )
    segments = []
    for is_equal, group in groupby(pairs, lambda pair: pair[0] == pair[1]):
        reference_tokens, output_tokens = zip(*group, strict=True)
        segments.append(AlignedSegment(list(reference_tokens), list(output_tokens), is_equal))
    return _build_row(case, [], {"wrong tags": _count_edits(segments)}) | _serialize_diff(segments)


def _build_text_row(
    case: Case, reference: str, units: str, kinds: list[str], values: dict[str, float]
) -> Row:
    segments = list(align_texts(reference, case.output.text, units))
    if case.output.cut_off:
        kinds = [*kinds, "cut off"]
    if has_repetition(case, units):
        kinds = [*kinds, "repeats"]
    row = _build_row(case, kinds, {"edits": _count_edits(segments)} | values)
    return row | _serialize_diff(segments)


def _build_row(case: Case, kinds: list[str], values: dict[str, float]) -> Row:
    return {"line": case.line, "input": case.input, "kinds": kinds, "values": values}


def _count_edits(segments: Sequence[AlignedSegment]) -> float:
    return sum(segment.length for segment in segments if not segment.is_equal)


def _serialize_diff(segments: Sequence[AlignedSegment]) -> Row:
    padding = [] if segments[0].is_equal else [""]  # differences must have odd indices
    return {
        "output": padding + ["".join(segment.output_tokens) for segment in segments],
        "reference": padding + ["".join(segment.reference_tokens) for segment in segments],
    }


def _add_plots(rows: list[Row], cases: list[Case]) -> int:
    """Add plots to `rows`, smallest first, up to `_MAX_PIXELS`. Return the number omitted."""
    serializers = {"attention": _serialize_attention, "spectrogram": _serialize_spectrogram}
    plots = sorted(
        (pixels.size, index, kind)
        for index, case in enumerate(cases)
        for kind in serializers
        if (pixels := getattr(case.output, kind, None)) is not None
    )
    total_pixels = 0
    for added_count, (pixel_count, index, kind) in enumerate(plots):
        total_pixels += pixel_count
        if total_pixels > _MAX_PIXELS:
            return len(plots) - added_count
        rows[index][kind] = serializers[kind](cases[index])
    return 0


def _serialize_attention(case: Case) -> dict[str, Any]:
    output = case.output
    row_count, column_count = output.attention.shape
    return {
        "row_labels": [*output.tokens, "¶"][:row_count],
        "column_labels": [*output.source_tokens, *["¶"] * column_count][:column_count],
        "weights": encode_pixels(np.rint(255 * output.attention)),
    }


def _serialize_spectrogram(case: Case) -> dict[str, Any]:
    output = case.output
    return {
        "band_count": len(output.spectrogram),
        "seconds": output.seconds,
        "words": [[word.text, word.start, word.end] for word in output.words],
        "pixels": encode_pixels(output.spectrogram),
    }
