"""Measure accuracy within a time budget, with default settings."""

import re
from statistics import fmean

import seqloom
from benchmarks import harness
from benchmarks.harness import (
    create_run_directory,
    format_cost,
    format_range,
    get_data_path,
    read_lines,
    report_result,
    run_command,
    train_model,
)
from benchmarks.peers import yoyodyne

_G2P_SEEDS = 3
_INFLECTION_MINUTES = 0.5


def measure_dates_demo(repeats: int) -> None:
    runs = [
        run_command(*harness.SEQLOOM, "demo", cwd=create_run_directory("demo"))
        for _ in range(repeats)
    ]
    for label, pattern in [
        ("all", r"unseen lines: ([\d.]+)"),
        ("three dates", r"line: 3 +([\d.]+)"),
    ]:
        report_result(
            f"exact, {label}",
            format_range(float(re.search(pattern, result.log)[1]) for result in runs),
        )
    report_result("whole command", format_cost(runs))


def translate_multi30k(name: str, language: str, *flags) -> tuple[float, harness.CommandResult]:
    files, valid = (harness.get_multi30k_paths(split, language) for split in ("train", "val"))
    model, result = train_model(name, files, valid, *flags)
    texts = read_lines(harness.get_multi30k_paths("test2016", language)[0])
    return harness.compute_test_bleu(seqloom.load(model).predict(texts)), result


def measure_multi30k(minutes: float, repeats: int) -> None:
    scores, runs = zip(
        *(
            translate_multi30k(f"multi30k-{minutes}", "fr", "--minutes", minutes, "--seed", seed)
            for seed in range(1, repeats + 1)
        ),
        strict=True,
    )
    report_result(
        f"fr-en, {minutes} minutes: sacreBLEU", f"{format_range(scores)}; {format_cost(runs)}"
    )


def _evaluate_seqloom(
    name: str, files, minutes: float, seed_count: int, columns: str = "1,2"
) -> tuple[list[float], str]:
    """Return each seed's test accuracy. `files` are the training, validation and test paths."""
    scores, runs = [], []
    for seed in range(1, seed_count + 1):
        flags = ["--minutes", minutes, "--seed", seed, "--columns", columns]
        model, result = train_model(f"{name}-{seed}", files[:1], files[1:2], *flags)
        scores.append(seqloom.load(model).evaluate(files[2], columns=columns)["exact"])
        runs.append(result)
    return scores, format_cost(runs)


def _evaluate_yoyodyne(
    name: str, files, minutes: float, seed_count: int, **options
) -> tuple[list[float], str]:
    references = [line.split("\t")[1] for line in read_lines(files[2])]
    scores, runs = [], []
    for seed in range(1, seed_count + 1):
        outputs, result = yoyodyne.train_and_predict(
            f"{name}-yoyodyne", files[0], files[2], 60 * minutes, seed, **options
        )
        scores.append(100 * fmean(a == b for a, b in zip(outputs, references, strict=True)))
        runs.append(result)
    return scores, format_cost(runs)


def _report_errors(label: str, scores: list[float], cost: str) -> None:
    report_result(
        f"{label}: word error rate", f"{format_range((100 - score for score in scores), 2)}; {cost}"
    )


def measure_g2p(language: str, repeats: int) -> None:
    files = [get_data_path(f"g2p/{language}_{split}.tsv") for split in ("train", "dev", "test")]
    _report_errors(
        "seqloom, 2 minutes", *_evaluate_seqloom(f"g2p-{language}", files, 2, _G2P_SEEDS * repeats)
    )
    _report_errors(
        "Yoyodyne, 2 minutes", *_evaluate_yoyodyne(language, files, 2, repeats, inflection=False)
    )


def measure_cmudict(repeats: int) -> None:
    files = [get_data_path(f"cmudict/{name}") for name in ("train.tsv.gz", "dev.tsv", "test.tsv")]
    _report_errors("seqloom, 30 minutes", *_evaluate_seqloom("cmudict", files, 30, repeats))


def measure_inflection(repeats: int) -> None:
    for language in ("german", "finnish"):
        for size in ("high", "medium"):
            name, minutes = f"{language}-{size}", _INFLECTION_MINUTES
            files = [
                get_data_path(f"inflection/{language}-{s}.tsv")
                for s in (f"train-{size}", "dev", "test")
            ]
            for label, (scores, cost) in {
                "seqloom": _evaluate_seqloom(name, files, minutes, repeats, "1+3,2"),
                "Yoyodyne": _evaluate_yoyodyne(name, files, 2 * minutes, repeats, inflection=True),
            }.items():
                report_result(f"{name}, {label}: accuracy", f"{format_range(scores)}; {cost}")
