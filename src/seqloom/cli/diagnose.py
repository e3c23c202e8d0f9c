"""Implement `seqloom diagnose`."""

import logging
from dataclasses import asdict

import seqloom
from seqloom.cli.options import Flag, Hardware, Search, Table, load_model, print_json
from seqloom.data.options import TableOptions
from seqloom.errors import SeqloomError
from seqloom.files import check_report_path, check_writable

logger = logging.getLogger(__name__)


def diagnose(
    model: str,
    data: list[str],
    /,
    *,
    sweep: bool = True,
    save: Flag = False,
    exact: Flag = False,
    nodes: int | None = None,
    sample: int | None = None,
    json: Flag = False,
    report: str | None = None,
    search: Search = Search(),
    table: Table = TableOptions(),
    hardware: Hardware = Hardware(),
) -> None:
    """Classify each wrong output as a search error or a model error.

    Args:
        model: A model directory, or hf:NAME for a Hugging Face encoder-decoder.
        data: Validation data: one table, or two line-aligned files.
        sweep: Try other beam widths and alphas, and recommend a setting.
        save: Store the recommended beam and alpha in the model.
        exact: Also run exact search, to count the search errors of the beam.
        nodes: The maximum prefix count that exact search extends for one input; by default 2,000.
        sample: The input count of the sweep and exact search. By default 100 to 2,000, fewer for
            a larger model.
        json: Print one JSON object, with the verdict on every wrong output.
        report: Also write a page with plots and every error to this .html file.
    """
    from seqloom.report.summary import summarize_diagnosis
    from seqloom.tasks.predictor import SearchPredictor

    if save and not sweep:
        raise SeqloomError("--save stores the sweep's recommendation; drop it or --no-sweep.")
    if report:
        check_report_path(report, *data, search.lm, search.hotwords)
    predictor = load_model(model, search, hardware)
    if not isinstance(predictor, SearchPredictor):
        raise SeqloomError(
            f"A {predictor.task} model has no search to diagnose. To see where it goes wrong, use "
            "seqloom evaluate with --report."
        )
    if save:
        check_writable(predictor.require_directory().path / "config.json")  # before the work
    diagnosis = predictor.diagnose(
        data,
        beam=search.beam,
        alpha=search.alpha,
        sweep=sweep,
        exact=exact,
        nodes=nodes,
        sample=sample,
        attention=bool(report),
        **asdict(table),
    )
    if json:
        print_json(diagnosis.to_dict())
    else:
        print(summarize_diagnosis(diagnosis), flush=True)
    if report:
        seqloom.write_report(diagnosis, report)
        logger.info(f"Wrote {report}.")
    if save and diagnosis.sweep:
        best = diagnosis.sweep.recommended
        predictor.save_search(beam=best.beam, alpha=best.alpha)
        logger.info(f"Stored --beam {best.beam} --alpha {best.alpha:g} in {model}.")
    elif (
        diagnosis.sweep
        and predictor.context.directory
        and diagnosis.sweep.recommended != diagnosis.sweep.current
    ):
        logger.info("Add --save to store the recommended setting in the model.")
