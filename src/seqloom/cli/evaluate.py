"""Implement `seqloom evaluate`."""

import logging
from pathlib import Path

import seqloom
from seqloom.cli.options import (
    Flag,
    Hardware,
    Search,
    Table,
    load_model,
    print_json,
)
from seqloom.data.options import TableOptions
from seqloom.files import check_report_path

logger = logging.getLogger(__name__)


def evaluate(
    model: str,
    data: list[Path],
    /,
    *,
    by: str | None = None,
    negatives: list[str] | None = None,
    noise: list[str] | None = None,
    snr: list[float] | None = None,
    json: Flag = False,
    report: str | None = None,
    search: Search = Search(),
    table: Table = TableOptions(),
    hardware: Hardware = Hardware(),
) -> None:
    """Score a model's outputs against the references.

    Args:
        model: A model directory, or hf:NAME for a Hugging Face model.
        data: One table, or two line-aligned files. For tag, a CoNLL file; for lm, lines of
            text; for a trigger word, recordings of it.
        by: Also score each group of rows with the same value in this column.
        negatives: For a trigger word, speech without it: a recording, a directory or a table.
        noise: For a trigger word, background noise, mixed into both and scored as a negative.
        snr: For a trigger word, a signal-to-noise ratio in dB to test at; by default 10, 5 and 0.
        json: Print one JSON object.
        report: Also write a page with plots and every error to this .html file.
    """
    from seqloom.report.summary import summarize_evaluation
    from seqloom.tasks.predictor import EvaluateOptions

    if report:
        sounds = [*(negatives or []), *(noise or [])]
        check_report_path(report, *data, *sounds, search.lm, search.hotwords)
    predictor = load_model(model, search, hardware)
    options = EvaluateOptions(
        by=by,
        beam=search.beam,
        alpha=search.alpha,
        negatives=negatives,
        noise=noise,
        snr=snr,
        keep_details=bool(report),
    )
    predictor.validate_options(options)
    result = predictor.evaluate_examples(predictor.read_examples(data, table, by), options)
    if json:
        print_json(result.to_dict())
    else:
        print(summarize_evaluation(result), flush=True)
    if report:
        seqloom.write_report(result, report)
        logger.info(f"Wrote {report}.")
