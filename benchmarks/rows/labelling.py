"""Compare classification and tagging with fastText, TF-IDF and a CRF."""

import json
import random
import time
from statistics import fmean

import seqloom
from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    THREADS,
    create_run_directory,
    format_cost,
    format_range,
    get_data_path,
    read_lines,
    report_result,
    run_command,
    train_model,
    write_lines,
)
from benchmarks.peers.environments import install_peer
from seqloom.data.options import TableOptions
from seqloom.data.tagged import read_tagged
from seqloom.metrics.labels import SpanF1

_VECTORS = "vectors/w2v_gnews_small.bin.gz"
_CLASSIFIERS = {
    "tfidf": "TF-IDF and logistic regression",
    "fasttext": "fastText",
    "fasttext-vectors": "fastText with the same vectors",
}


def measure_sentiment(name: str, repeats: int, sentences: int | None = None) -> None:
    """Compare classifiers. If `sentences` is set, each seed samples that many training rows."""
    directory = create_run_directory(f"{name}-data")
    seqloom.Vectors.load(get_data_path(_VECTORS)).save(vectors := directory / "vectors.vec")
    paths = [get_data_path(f"sentiment/{name}_{part}.tsv") for part in ("train", "dev", "test")]
    valid, (texts, references) = (
        _split_columns(read_lines(paths[1])),
        _split_columns(read_lines(paths[2])),
    )
    results, runs = {}, []
    for seed in range(1, repeats + 1):
        rows = (
            random.Random(seed).sample(read_lines(paths[0]), sentences)
            if sentences
            else read_lines(paths[0])
        )
        flags = [
            "--columns",
            "2,1",
            "--vectors",
            get_data_path(_VECTORS),
            "--minutes",
            1,
            "--seed",
            seed,
        ]
        table = write_lines(directory / "train.tsv", rows)
        model, result = train_model(f"{name}-{seed}", [table], [paths[1]], *flags, task="classify")
        runs.append(result)
        results.setdefault("seqloom", []).append(_time_prediction(model, texts))
        for peer, label in _CLASSIFIERS.items() if sentences or seed == 1 else ():
            job = {
                "train": _split_columns(rows),
                "valid": valid,
                "test": texts,
                "vectors": str(vectors),
            }
            results.setdefault(label, []).append(_run_peer(peer, job, directory))
    _report_results(
        results,
        "accuracy",
        lambda outputs: 100 * fmean(map(str.__eq__, outputs, references, strict=True)),
    )
    report_result("seqloom train", format_cost(runs))


def measure_entities(repeats: int) -> None:
    paths = [get_data_path(f"ner/wnut17_{part}.conll") for part in ("train", "dev", "test")]
    training, valid, test = (read_tagged(path, TableOptions()) for path in paths)
    job = {
        "train": [training.sources, training.targets],
        "valid": [valid.sources, valid.targets],
        "test": test.sources,
    }
    results, runs = {"CRF": [_run_peer("crf", job, create_run_directory("wnut-data"))]}, []
    for label, flags in {
        "seqloom": ["--vectors", get_data_path(_VECTORS)],
        "seqloom, no vectors": [],
    }.items():
        for seed in range(1, repeats + 1):
            name, budget = f"wnut-{bool(flags)}-{seed}", ["--minutes", 3, "--seed", seed]
            model, result = train_model(name, paths[:1], paths[1:2], *flags, *budget, task="tag")
            runs.append(result)
            prediction = _time_prediction(model, test.sources)
            results.setdefault(label, []).append(
                prediction | {"outputs": map(" ".join, prediction["outputs"])}
            )
    _report_results(results, "span F1", lambda outputs: SpanF1().score(outputs, test.targets).score)
    report_result("seqloom train", format_cost(runs))


def _split_columns(rows: list[str]) -> list[list[str]]:
    """Return the text column and the label column of `rows`."""
    return [list(column) for column in zip(*(row.split("\t") for row in rows), strict=True)][::-1]


def _time_prediction(directory, texts) -> dict:
    model = seqloom.load(directory, threads=THREADS)
    model.predict(texts[:100])  # the peers are warm too
    start_time = time.perf_counter()
    outputs = model.predict(texts)
    rate, network = len(texts) / (time.perf_counter() - start_time), model.spec.config.network
    return {"outputs": outputs, "rate": rate, "settings": f"{network.networks} x {network.width}"}


def _run_peer(name: str, job: dict, directory) -> dict:
    (path := directory / "job.json").write_text(json.dumps(job | {"peer": name}), "utf-8")
    return run_command(
        install_peer("labellers") / "python", BENCHMARK_DIRECTORY / "peers/in_labellers.py", path
    ).parse_last_json()


def _report_results(results: dict, metric_name: str, score) -> None:
    for label, runs in results.items():
        report_result(
            f"{label}, {metric_name}", format_range(score(result["outputs"]) for result in runs)
        )
        report_result(
            f"  sentences/s ({runs[0]['settings']})",
            format_range((result["rate"] for result in runs), 0),
        )
