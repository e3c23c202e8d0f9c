"""Compare this checkout's speed and scores with another checkout's, in one run.

Training runs through the command line, and prediction through the public API. Sizes, epochs and
seeds are fixed, so that both checkouts run the same computation regardless of CPU speed.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

import seqloom
from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    SEQLOOM,
    THREADS,
    create_run_directory,
    get_audio_directory,
    get_data_path,
    get_multi30k_paths,
    read_lines,
    report_result,
    run_command,
    write_lines,
)
from benchmarks.metadata import describe_commit

type Rows = list[tuple[str, str]]

_ORDER = ("baseline", "current", "current", "baseline")  # symmetric, so that drift cancels
_COMMON_SETTINGS = {"dropout": 0.1, "seed": 1}
_TIMINGS = {
    "train_seconds": "train command",
    "batch_seconds": "batch prediction",
    "latency_seconds": "one input",
}


@dataclass(frozen=True)
class Workload:
    """A workload holds one task's data, settings, metric and prediction options."""

    task: str
    training: Rows
    validation: Rows
    test: Rows
    settings: dict
    metric: Callable
    options: dict = field(default_factory=dict)


def compare_checkouts(baseline_source: Path, repeats: int) -> None:
    """Report this checkout's times divided by the times of `baseline_source`; above 1 is slower."""
    if not (baseline_source / "seqloom/__init__.py").is_file():
        sys.exit(f"--baseline must be a src directory that contains seqloom: {baseline_source}")
    sources = {"baseline": baseline_source, "current": BENCHMARK_DIRECTORY.parent / "src"}
    report_result("baseline commit", describe_commit(baseline_source) or "unknown")
    for source in sources.values():
        run_command(sys.executable, "-m", "compileall", "-q", source)
    for workload in _create_workloads():
        directory = _write_workload(workload)
        results = {name: [] for name in sources}
        for name in _ORDER * repeats:
            results[name].append(_run_workload(workload, directory, sources[name]))
        _report_workload(workload, results["current"], results["baseline"])


def _create_workloads() -> list[Workload]:
    def read_translations(split: str) -> Rows:
        return list(zip(*map(read_lines, get_multi30k_paths(split, "fr")), strict=True))

    def read_reviews(split: str) -> Rows:
        lines = read_lines(get_data_path(f"sentiment/sst2_{split}.tsv"))
        return [(text, label) for label, text in (line.split("\t") for line in lines)]

    def read_recordings(split: str) -> Rows:
        manifest = get_audio_directory() / f"fsdd/{split}.tsv"
        rows = (line.split("\t") for line in read_lines(manifest))
        return [(str(manifest.parent / row[0]), row[1]) for row in rows]

    layers = {"networks": 1, "encoder_layers": 1, "decoder_layers": 1}
    recordings = read_recordings("train")
    return [
        Workload(
            "translate",
            read_translations("train")[:8_000],
            read_translations("val")[:100],
            read_translations("test2016"),
            layers
            | {"architecture": "lstm", "width": 128, "subwords": 2_000, "epochs": 2}
            | {"batch_tokens": 800, "learning_rate": 0.008},
            seqloom.bleu,
            {"beam": 5},
        ),
        Workload(
            "classify",
            read_reviews("train"),
            read_reviews("dev")[:300],
            read_reviews("test"),
            {"networks": 1, "width": 64, "epochs": 2}
            | {"batch_tokens": 1_000, "learning_rate": 0.005},
            seqloom.exact_match,
        ),
        Workload(
            "speech",
            recordings[::4],
            recordings[1::60],
            read_recordings("test"),
            {"width": 64, "encoder_layers": 1, "epochs": 12, "learning_rate": 0.005},
            seqloom.cer,
        ),
    ]


def _write_workload(workload: Workload) -> Path:
    directory = create_run_directory(f"compare-{workload.task}")
    write_lines(directory / "train.tsv", map("\t".join, workload.training))
    write_lines(directory / "valid.tsv", map("\t".join, workload.validation))
    write_lines(directory / "inputs.txt", (source for source, _ in workload.test))
    (directory / "settings.toml").write_text(tomli_w.dumps(_COMMON_SETTINGS | workload.settings))
    return directory


def _run_workload(workload: Workload, directory: Path, source: Path) -> dict:
    """Train and predict with the package in `source`, and return the timings and outputs."""
    environment = {
        "PYTHONPATH": str(source),
        "SEQLOOM_CACHE": str(create_run_directory("compare-cache")),
    }
    model = create_run_directory("compare-model")
    training = run_command(
        *[*SEQLOOM, "train", workload.task, "train.tsv", "--valid", "valid.tsv"],
        *["--config", "settings.toml", "--threads", THREADS, "--out", model],
        cwd=directory,
        environment=environment,
    )
    record = run_command(
        *[sys.executable, BENCHMARK_DIRECTORY / "workers/predict.py", model],
        *[directory / "inputs.txt", THREADS, json.dumps(workload.options)],
        environment=environment,
    ).parse_last_json()
    if not Path(record["package"]).is_relative_to(source):
        sys.exit(f"seqloom was imported from {record['package']}, not from {source}.")
    return record | {"train_seconds": training.seconds}


def _report_workload(workload: Workload, current: list[dict], baseline: list[dict]) -> None:
    """Compare the minimum times, which exclude cold caches and most interference."""
    for key, label in _TIMINGS.items():
        seconds, baseline_seconds = ([run[key] for run in runs] for runs in (current, baseline))
        ratio = min(seconds) / min(baseline_seconds)
        report_result(
            f"{workload.task}, {label}",
            f"{min(seconds):.4g} s; baseline {min(baseline_seconds):.4g} s; ratio {ratio:.3f}",
            seconds=seconds,
            baseline_seconds=baseline_seconds,
            ratio=ratio,
        )
    references = [reference for _, reference in workload.test]
    scores, baseline_scores = (
        [round(workload.metric(run["outputs"], references).score, 2) for run in runs]
        for runs in (current, baseline)
    )
    report_result(
        f"{workload.task}, {workload.metric.__name__} of each run",
        f"{scores}; baseline {baseline_scores}",
        scores=scores,
        baseline_scores=baseline_scores,
    )
    equal_count = sum(map(str.__eq__, current[0]["outputs"], baseline[0]["outputs"], strict=True))
    report_result(f"{workload.task}, equal outputs", f"{equal_count:,} of {len(references):,}")
