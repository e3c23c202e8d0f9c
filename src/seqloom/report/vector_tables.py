"""Format scores and bias results as sections, for the terminal and for the HTML report."""

from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from seqloom.errors import format_count, format_list
from seqloom.report.layout import Section
from seqloom.vectors.evaluation import AnalogyScore, Score

if TYPE_CHECKING:
    from seqloom.vectors import Vectors
    from seqloom.vectors.bias.debiasing import DebiasResult
    from seqloom.vectors.bias.measurement import BiasMeasurement
    from seqloom.vectors.bias.weat import WeatResult

_MAX_LISTED_COMPONENTS = 5


def build_score_section(name: str, score: Score) -> Section:
    if not isinstance(score, AnalogyScore):
        correlations = _format_number(score.spearman, ".3f"), _format_number(score.pearson, ".3f")
        row = [f"{score.pairs:,}", f"{score.covered:,}", *correlations]
        return Section(name, "", [["pairs", "covered", "Spearman", "Pearson"], row], ())
    rows = [
        [
            title,
            f"{section_score.questions:,}",
            f"{section_score.covered:,}",
            _format_number(section_score.accuracy, ".2f"),
            _format_number(section_score.parallelism, ".2f"),
        ]
        for title, section_score in [*score.sections.items(), ("all", score)]
    ]
    return Section(name, "", [["section", "questions", "covered", "% right", "parallelism"], *rows])


def build_bias_sections(bias: BiasMeasurement) -> list[Section]:
    first, second = bias.poles
    sides = (
        [(word, f"{leaning:+.3f}") for word, leaning in side]
        for side in (bias.towards_first, bias.towards_second)
    )
    rows = [[*a, *b] for a, b in zip_longest(*sides, fillvalue=("", ""))]
    leaning = Section(
        "Words that lean most",
        f"Direct bias is {bias.direct_bias:.4f} over {format_count(bias.words, 'word')}.",
        [[f"towards {first}", "cosine", f"towards {second}", "cosine"], *rows],
        (0, 2),
    )
    header = ["targets with attributes", "words", "difference", "effect size", "p"]
    tests = [
        [test.name, "+".join(map(str, test.sizes)), *_format_weat_cells(test)] for test in bias.weat
    ]
    weat = [Section("WEAT", _format_weat_note(bias), [header, *tests])] if tests else []
    return [_build_direction_section(bias), _build_specific_section(bias), leaning, *weat]


def build_debias_sections(result: DebiasResult[Vectors]) -> dict[str, Section]:
    before, after = result.before, result.after
    sections = {
        "direction": _build_direction_section(before),
        "specific": _build_specific_section(before),
    }
    sections["removed"] = Section(
        "Bias removed",
        f"Neutralised {format_count(result.neutralised, 'word')} and equalised "
        f"{format_count(len(result.equalised), 'pair')}. No neutralised word projects more than "
        f"{result.largest_projection:.1e}.",
        [
            ["", "before", "after"],
            [
                f"direct bias of {format_count(before.words, 'word')}",
                f"{before.direct_bias:.4f}",
                f"{after.direct_bias:.4f}",
            ],
        ],
    )
    sections["remains"] = _build_residual_section(result)
    if before.weat:
        header = ["targets with attributes", "difference", "after", "effect size", "after"]
        rows = [
            [
                old.name,
                *(
                    cell
                    for cells in zip(_format_weat_cells(old), _format_weat_cells(new), strict=True)
                    for cell in cells
                ),
            ]
            for old, new in zip(before.weat, after.weat, strict=True)
        ]
        note = (
            "Effect size is relative to the spread, so it can stay large when the difference in "
            f"cosine is small. {_format_weat_note(before)}"
        )
        sections["weat"] = Section("WEAT", note.strip(), [[*header, "p", "after"], *rows])
    if result.quality:
        rows = [
            _format_quality_row(Path(item.name).name, item.before, item.after)
            for item in result.quality
        ]
        header = ["data", "measure", "covered", "before", "after", "change"]
        sections["quality"] = Section("Quality", "", [header, *rows], (0, 1))
    return sections


def _build_direction_section(bias: BiasMeasurement) -> Section:
    percentages = ", ".join(f"{value:.1%}" for value in bias.variance[:_MAX_LISTED_COMPONENTS])
    details = f" By component: {percentages}." if len(bias.variance) > 1 else ""
    return Section(
        "Direction",
        f"From {format_count(bias.pairs, 'pair')} such as {' and '.join(bias.poles)}. The subspace "
        f"of {format_count(bias.components, 'component')} explains "
        f"{sum(bias.variance[: bias.components]):.1%} of their variance.{details}",
    )


def _build_specific_section(bias: BiasMeasurement) -> Section:
    added = bias.added_by_classifier
    text = f"The lists name {format_count(bias.specific - len(added), 'word')}"
    text += f", and the classifier adds {len(added):,}: {format_list(added)}" if added else ""
    return Section("Specific by definition", f"{text}. These are neither measured nor neutralised.")


def _build_residual_section(result: DebiasResult[Vectors]) -> Section:
    title = "Bias that remains"
    if result.remains is None:
        return Section(title, "There are too few neutral words to tell; that does not mean none.")
    rows = [
        [name, *(f"{value:.1f}%" for value in (check.before, check.after, check.control))]
        for name, check in result.remains.checks.items()
    ]
    return Section(
        title,
        f"How often a word's original side is still recovered, for the "
        f"{result.remains.words_per_side:,} that leant most each way. With no bias left, "
        "after would be near the control, which shuffles the sides.",
        [["check", "before", "after", "control"], *rows],
    )


def _format_quality_row(name: str, before: Score, after: Score) -> list[str]:
    old, new = (
        score.accuracy if isinstance(score, AnalogyScore) else score.spearman
        for score in (before, after)
    )
    measure, format_spec = (
        ("% right", ".2f") if isinstance(before, AnalogyScore) else ("Spearman", ".3f")
    )
    change = _format_number(None if old is None or new is None else new - old, "+z" + format_spec)
    return [
        name,
        measure,
        f"{before.covered:,}",
        _format_number(old, format_spec),
        _format_number(new, format_spec),
        change,
    ]


def _format_weat_cells(test: WeatResult) -> list[str]:
    statistics = (test.difference, "+z.4f"), (test.effect_size, "+z.2f"), (test.p_value, ".2g")
    return [_format_number(*statistic) for statistic in statistics]


def _format_weat_note(bias: BiasMeasurement) -> str:
    has_undefined_result = any(test.effect_size is None for test in bias.weat)
    return "A dash marks a test with too few known words." if has_undefined_result else ""


def _format_number(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)
