"""Write an evaluation or a diagnosis as one self-contained HTML page."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from seqloom.detect.evaluation import TriggerEvaluation
from seqloom.evaluation import analysis
from seqloom.evaluation.diagnosis import Diagnosis
from seqloom.evaluation.results import METRIC_LABELS, Evaluation
from seqloom.files import StrPath, check_report_path
from seqloom.report import charts, tables
from seqloom.report.error_table import build_error_table
from seqloom.report.gallery import build_gallery
from seqloom.report.layout import Section
from seqloom.report.page import write_page
from seqloom.report.trigger import write_trigger_report

type _PageSection = tuple[Section, Figure | None]


def write_report(result: Evaluation | Diagnosis | TriggerEvaluation, path: StrPath) -> None:
    """Write `result` as an HTML page, with heat maps if it was computed with `attention=True`."""
    if isinstance(result, TriggerEvaluation):
        write_trigger_report(result, path)
        return
    diagnosis = result if isinstance(result, Diagnosis) else None
    evaluation = result.evaluation if isinstance(result, Diagnosis) else result
    check_report_path(path, evaluation.context.data_name)
    sections = list(_build_diagnosis_sections(diagnosis)) if diagnosis else []
    sections += _build_evaluation_sections(evaluation)
    write_page(
        path,
        "evaluation.html",
        script="error_table.js",
        title=f"{'Diagnosis' if diagnosis else 'Evaluation'} of {evaluation.context.model_name}",
        evaluation=evaluation,
        metric_labels=METRIC_LABELS,
        advice=diagnosis.advice if diagnosis else [],
        sections=[(table, figure) for table, figure in sections if figure or table.has_data],
        gallery=build_gallery(evaluation),
        error_table=build_error_table(evaluation, diagnosis),
    )


def _build_diagnosis_sections(diagnosis: Diagnosis) -> Iterator[_PageSection]:
    yield tables.tabulate_verdicts(diagnosis), None
    yield tables.tabulate_degenerate_outputs(diagnosis), None
    if diagnosis.sweep:
        yield tables.tabulate_sweep(diagnosis.sweep), charts.plot_sweep(diagnosis.sweep)
    if diagnosis.exact:
        yield tables.tabulate_exact_search(diagnosis.exact, diagnosis.metric.name), None


def _build_evaluation_sections(evaluation: Evaluation) -> Iterator[_PageSection]:
    context, metric = evaluation.context, evaluation.context.metric
    yield tables.tabulate_groups(evaluation), None
    if evaluation.confusion:
        yield tables.tabulate_labels(evaluation), None
        yield tables.tabulate_confusion_matrix(evaluation), charts.plot_confusion_matrix(evaluation)
    elif metric:
        confusions = analysis.count_confusions(evaluation.cases, context.units)
        yield tables.tabulate_confusions(confusions), None
    if metric and not context.has_image_inputs:
        buckets = analysis.score_by_length(evaluation.cases, metric)
        table = tables.tabulate_length_scores(buckets, metric.name)
        yield table, charts.plot_length_scores(buckets, metric.name)
    if context.history:
        yield Section("Training"), charts.plot_training_history(context.history)
