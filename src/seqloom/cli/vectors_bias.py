"""Implement `seqloom vectors bias` and `debias`."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from seqloom.cli.options import Flag, print_json
from seqloom.cli.vectors_query import LoadOptions, VectorFormat
from seqloom.errors import SeqloomError
from seqloom.files import check_not_input, check_report_path

if TYPE_CHECKING:
    from seqloom.vectors.bias.measurement import BiasMeasurement

logger = logging.getLogger(__name__)


@Parameter(name="*", group="Defining the bias")
@dataclass(frozen=True, kw_only=True)
class BiasFlags:
    """These options define the bias to measure.

    Attributes:
        pairs: A file of word pairs that differ only in the attribute, each in the same order.
            Without it, all lists default to small built-in English gender lists.
        equalise: A file of pairs to make symmetric. By default, the --pairs file.
        specific: A file of words that carry the attribute by definition, such as mother.
        words: A file of words that should be neutral, to measure. By default the frequent words.
        weat: A JSON file of association tests.
        components: The dimensions of the subspace.
        direction: The pairs' principal components, or their mean difference.
        classify: Let a classifier find more specific words.
        match_case: Do not look for a listed word in another case.
        top: The number of most biased words to show in each direction.
        seed: The random seed of the classifier, the permutations and the probes.
    """

    pairs: str | None = None
    equalise: Annotated[str | None, Parameter(alias="--equalize")] = None
    specific: str | None = None
    words: str | None = None
    weat: str | None = None
    components: int = 1
    direction: Literal["pca", "mean"] = "pca"
    classify: bool = True
    match_case: Flag = False
    top: int = 10
    seed: int = 0


def measure_bias(
    file: str,
    /,
    *,
    json: Flag = False,
    flags: BiasFlags = BiasFlags(),
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Measure bias: its direction, the most biased words, direct bias and WEAT.

    Args:
        file: A vector file.
        json: Print one JSON object.
    """
    import seqloom.vectors.bias.measurement  # noqa: F401 (--threads limits only loaded libraries)
    from seqloom.report.vector_tables import build_bias_sections

    with load_options.open_vectors(file) as vectors:
        result = vectors.bias(**asdict(flags))
    _log_missing_defaults(result)
    if json:
        print_json(result.to_dict())
    else:
        print(*build_bias_sections(result), sep="\n\n")


def debias_vectors(
    file: str,
    /,
    *,
    out: str,
    evaluate: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    report: str | None = None,
    format: VectorFormat | None = None,
    overwrite: Flag = False,
    json: Flag = False,
    flags: BiasFlags = BiasFlags(),
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Neutralise and equalise, and report the bias removed and the bias that remains.

    Args:
        file: A vector file.
        out: The new vector file: .bin, .vec, .txt, or else native, such as .slv.
        evaluate: Analogy or word-similarity files, to score before and after.
        report: An HTML file for the results and plots.
        format: The format of --out, regardless of its suffix.
        overwrite: Replace --out if it exists.
        json: Print one JSON object.
    """
    import seqloom.vectors.bias.debiasing  # noqa: F401 (--threads limits only loaded libraries)
    from seqloom.report.vector_tables import build_debias_sections
    from seqloom.vectors import resolve_output_format

    inputs = [file, *evaluate, flags.pairs, flags.equalise, flags.specific, flags.words, flags.weat]
    check_not_input(out, *inputs)
    resolve_output_format(out, format, overwrite=overwrite)
    if report:
        check_report_path(report, *inputs)
        if Path(report).resolve() == Path(out).resolve():
            raise SeqloomError(f"--report and --out must be different files; both are {report}.")
    with load_options.open_vectors(file, verify=True) as vectors:
        result = vectors.debias(evaluate=evaluate, **asdict(flags))
    _log_missing_defaults(result.before)
    result.vectors.save(out, format)
    if report:
        from seqloom.report.bias import write_report

        write_report(result, report, f"Debiasing {Path(file).name}")
    if json:
        print_json(result.to_dict())
    else:
        print(*build_debias_sections(result).values(), sep="\n\n")
    logger.info("Wrote %s", f"{out} and {report}" if report else out)


def _log_missing_defaults(result: BiasMeasurement) -> None:
    """Log the missing words of built-in lists in `result`. User lists already emit warnings."""
    for coverage in result.coverage:
        if coverage.missing and coverage.is_builtin:
            logger.info(coverage.format_summary())
