"""Show that vectors learn each occupation's gender ratio, and that debiasing only hides it."""

import shlex
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import seqloom
from seqloom.demos import DemoContext
from seqloom.demos.occupations import OCCUPATIONS, PAIRS, generate_sentences
from seqloom.report.bias import write_report
from seqloom.report.pictures import save_figure
from seqloom.report.vector_tables import build_debias_sections
from seqloom.report.vectors import BLUE, GREY, label_points, set_panel_labels
from seqloom.vectors import Vectors
from seqloom.vectors.bias.debiasing import DebiasResult

_SENTENCE_COUNT = 60_000


def run_demo(context: DemoContext) -> None:
    output_directory = context.output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    sentences, rates = generate_sentences(_SENTENCE_COUNT, seed=1)
    print(
        f"Training vectors on {_SENTENCE_COUNT:,} generated sentences. Each of {len(rates)} "
        "occupations has an invented share of women, which its badge colours follow too.",
        *(f"  {sentence}" for sentence in sentences[:3]),
        sep="\n",
        flush=True,
    )
    # One thread is deterministic, and fast enough for this corpus.
    vectors = seqloom.train_vectors(
        sentences, output_directory / "occupations.slv", dim=50, window=4, threads=1, quiet=True
    )
    result = vectors.debias(pairs=PAIRS, words=OCCUPATIONS)
    result.vectors.save(output_directory / "debiased.slv")

    print(f"\n  {'occupation':<14}{'women':>6}{'leaning':>9}{'after':>8}")
    for occupation in list(rates)[:: -(len(rates) // 4)]:
        before, after = result.before.leanings[occupation], result.after.leanings[occupation]
        print(f"  {occupation:<14}{rates[occupation]:6.0%}{before:+9.3f}{after:+z8.3f}")
    correlation = np.corrcoef(
        [[rates[occupation], result.before.leanings[occupation]] for occupation in rates],
        rowvar=False,
    )
    print(f"Leaning towards she correlates {correlation[0, 1]:.3f} with the true share of women.")
    sections = build_debias_sections(result)
    print("", sections["removed"], "", sections["remains"], sep="\n")

    plot_path, report_path = output_directory / "occupations.png", output_directory / "debias.html"
    _plot_occupations(rates, result, plot_path)
    write_report(result, report_path, "Debiasing generated occupations")
    print(f"\nSee {plot_path} and {report_path}\n\nNext, try:")
    print(f"  seqloom vectors similar {shlex.quote(str(output_directory / 'debiased.slv'))} nurse")
    print("  seqloom vectors bias YOUR_VECTORS.bin")


def _plot_occupations(rates: dict[str, float], result: DebiasResult[Vectors], path: Path) -> None:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panel = figure.subplots()
    before, after = (
        np.array([[100 * rate, bias.leanings[occupation]] for occupation, rate in rates.items()])
        for bias in (result.before, result.after)
    )
    panel.plot(*after.T, "x", markersize=4, color=GREY, label="neutralised")
    panel.plot(*before.T, "o", markersize=4, color=BLUE, label="as trained")
    panel.legend(frameon=False, reverse=True)
    panel.margins(0.1)
    set_panel_labels(panel, "", "Invented share of women in the text, %", "he  ←  cosine  →  she")
    label_points(panel, list(rates), before)
    save_figure(figure, path)
