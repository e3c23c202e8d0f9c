"""Measure captioning quality against two controls, and its speed against the backbone alone."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import transformers
from PIL import Image

import seqloom
from benchmarks.harness import (
    SEQLOOM,
    THREADS,
    WORK_DIRECTORY,
    create_run_directory,
    format_cost,
    get_data_root,
    report_result,
    run_command,
    time_call,
    train_model,
)
from seqloom.backends.torch import WorkerPool
from seqloom.data.captions import read_captions
from seqloom.data.images import read_image
from seqloom.data.options import TableOptions
from seqloom.inference.generator import Prediction
from seqloom.tasks.caption.features import FeatureCache
from seqloom.tasks.caption.scores import score_captions

_CPU = torch.device("cpu")


def _get_manifest_path(split: str):
    return get_data_root() / f"images/coco_people/{split}.tsv"


def _format_scores(cases, texts) -> str:
    scored_cases = [
        replace(case, output=Prediction(text)) for case, text in zip(cases, texts, strict=True)
    ]
    return ", ".join(f"{score.metric} {score.score:.1f}" for score in score_captions(scored_cases))


def measure_quality(repeats: int) -> None:
    """Train with and without attention. Only the first run computes the image features."""
    os.environ["SEQLOOM_CACHE"] = str(create_run_directory("caption-cache"))
    for name, flags in {"attention": [], "pooled": ["--attention", "none"]}.items():
        tables = [_get_manifest_path("train")], [_get_manifest_path("dev")]
        directory, result = train_model(
            f"caption-{name}", *tables, "--minutes", 10, *flags, task="caption"
        )
        model = seqloom.load(directory, threads=THREADS)
        evaluation = model.evaluate(_get_manifest_path("test"), attention=True)
        seqloom.write_report(evaluation, directory / "evaluation.html")
        texts = [case.output.text for case in evaluation.cases]
        report_result(f"{name}: seqloom train", format_cost([result]))
        report_result(name, _format_scores(evaluation.cases, texts))
        report_result(
            f"{name}, against the wrong images",
            _format_scores(evaluation.cases, texts[1:] + texts[:1]),
        )

    training_captions = read_captions(
        _get_manifest_path("train"), TableOptions()
    ).group_references()
    features, paths = (
        FeatureCache(model.spec.backbone, persistent=True),
        [case.input for case in evaluation.cases],
    )
    features.compute_missing([*training_captions, *paths], _CPU, THREADS)
    test_vectors, training_vectors = (
        torch.nn.functional.normalize(features[p][:, 0].float())
        for p in (paths, list(training_captions))
    )
    captions = list(training_captions.values())
    nearest = [captions[row][0] for row in (test_vectors @ training_vectors.T).argmax(1).tolist()]
    report_result("the nearest training image's caption", _format_scores(evaluation.cases, nearest))


def measure_speed(repeats: int) -> None:
    """Time the model of the row `caption`, and its backbone on preprocessed tensors."""
    directory = WORK_DIRECTORY / "runs/caption-attention"
    paths = list(read_captions(_get_manifest_path("test"), TableOptions()).group_references())[:128]
    model = seqloom.load(directory, threads=THREADS)
    network = transformers.AutoModel.from_pretrained(model.spec.backbone.name)
    images = (
        torch.from_numpy(np.stack([read_image(path, 224) for path in paths])).permute(0, 3, 1, 2)
        / 255
    )
    forward = torch.inference_mode()(lambda batch: network(batch).pooler_output)

    def measure_rate(function, count: int) -> float:
        return count / time_call(function)[0]

    model.predict(paths[:8])
    rates = {}
    for workers, batch_size in ((1, 8), (1, 32), (THREADS, 4)):
        with WorkerPool(THREADS, _CPU, workers) as pool:
            run_batches = partial(pool.map, forward, images.split(batch_size))
            rates[workers, batch_size] = measure_rate(run_batches, len(paths))
        report_result(
            f"backbone alone, {workers} x batches of {batch_size}, images/s",
            f"{rates[workers, batch_size]:.1f}",
        )
    caption_rate = measure_rate(lambda: model.predict(paths), len(paths))
    report_result(
        "captioning, images/s",
        f"{caption_rate:.1f}, {caption_rate / max(rates.values()):.0%} of the fastest",
    )

    large_directory = create_run_directory("caption-large")
    for index, path in enumerate(paths[:32]):
        Image.open(path).resize((4_000, 3_000)).save(large_directory / f"{index}.jpg", quality=92)
    large_rate = measure_rate(lambda: model.predict(list(large_directory.iterdir())), 32)
    report_result("12-megapixel JPEGs, images/s", f"{large_rate:.1f}")
    report_result(
        "seqloom predict on those 32",
        format_cost(
            [run_command(*SEQLOOM, "predict", directory, large_directory, "--threads", THREADS)]
        ),
    )
