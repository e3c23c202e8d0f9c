"""Measure target tokens per second in training the additive-attention GRU, on the same batches."""

import random
import re
import time
from statistics import harmonic_mean

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import (
    THREADS,
    create_run_directory,
    format_range,
    format_ratios,
    report_result,
    write_lines,
)
from benchmarks.peers import joeynmt, opennmt
from benchmarks.peers.pieces import VOCABULARY_SIZE, load_subword_corpus
from seqloom.backends.torch import WorkerPool, measure_flops
from seqloom.cores import keep_freed_memory
from seqloom.data.batching import PackedSequences
from seqloom.data.tokenizer import SPECIAL_TOKEN_COUNT, Tokenizer
from seqloom.metrics import Bleu
from seqloom.tasks.generation.training import choose_common_token_count
from seqloom.tasks.translate.spec import TranslationConfig, TranslationSpec
from seqloom.tasks.translate.training import TranslationTrainingModule
from seqloom.training.optimizer import Optimizer
from seqloom.training.trainer import GradientComputer

ADDITIVE_GRU = {
    "architecture": "gru",
    "attention": "additive",
    "embedding_width": 256,
    "width": 512,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "subwords": VOCABULARY_SIZE,
    "dropout": 0.0,
}
_BATCH_SIZE, _BATCH_COUNT, _WARMUP_BATCHES, _ROUNDS = 64, 25, 5, 2
_CPU = torch.device("cpu")


def measure_throughput(repeats: int) -> None:
    pairs, stem = _sample_batches(), create_run_directory("throughput") / "batches"
    files = [
        write_lines(stem.with_suffix(f".{language}"), (" ".join(pair[side]) for pair in pairs))
        for side, language in enumerate(("fr", "en"))
    ]
    module, two_level_module = (
        _build_module(pairs, two_levels=False),
        _build_module(pairs, two_levels=True),
    )
    batches = np.arange(len(pairs)).reshape(_BATCH_COUNT, _BATCH_SIZE)
    short_run = {
        "train_steps": _BATCH_COUNT,
        "report_every": _WARMUP_BATCHES,
        "bucket_size": len(pairs),
    }
    rates = {"seqloom": [], "seqloom, two-level softmax": [], "JoeyNMT": [], "OpenNMT-py": []}
    for _ in range(_ROUNDS * repeats):
        rates["seqloom"].append(_measure_token_rate(module, batches))
        rates["seqloom, two-level softmax"].append(_measure_token_rate(two_level_module, batches))
        rates["JoeyNMT"].append(
            harmonic_mean(joeynmt.measure_token_rates(stem, _WARMUP_BATCHES)[1:])
        )
        log = opennmt.train_model(
            "opennmt-throughput", "fr", opennmt.ADDITIVE_GRU | short_run, files
        )[1].log
        rates["OpenNMT-py"].append(harmonic_mean(map(float, re.findall(r"(\d+) tok/s", log)[1:])))
    faster_peer = list(map(max, rates["JoeyNMT"], rates["OpenNMT-py"], strict=True))
    for name, measured in rates.items():
        report_result(
            f"{name}: target tokens/s",
            f"{format_range(measured, 0)}; {format_ratios(measured, faster_peer)}",
        )

    with FlopCounterMode(display=False) as counter:
        module.compute_loss(module.networks[0], module.collate_batch(batches[0], _CPU)).backward()
    flops = (
        counter.get_total_flops() / module.count_loss_terms(batches[0]) * np.array(rates["seqloom"])
    )
    peak = measure_flops(THREADS, _CPU)
    report_result(
        f"share of the {peak / 1e9:.0f} GFLOP/s matrix-product peak, %",
        format_range(100 * flops / peak, 0),
    )


def _sample_batches():
    """Return random batches of the length-sorted corpus, on which the peers are fastest."""
    pairs = zip(
        load_subword_corpus("fr").encode_split("train"),
        load_subword_corpus("en").encode_split("train"),
        strict=True,
    )
    pairs = sorted(pairs, key=lambda pair: (len(pair[1]), len(pair[0])))
    starts = random.Random(1).sample(range(0, len(pairs) - _BATCH_SIZE, _BATCH_SIZE), _BATCH_COUNT)
    return [pair for start in starts for pair in pairs[start : start + _BATCH_SIZE]]


def _build_module(pairs, *, two_levels: bool):
    """Build the module. `two_levels` selects seqloom's default over the peers' flat softmax."""
    tokenizers = [
        Tokenizer(["symbols"], [piece for piece, _ in load_subword_corpus(language).count_pieces()])
        for language in ("fr", "en")
    ]
    sources, targets = (
        PackedSequences.from_lists(tokenizer.encode(pair[side]) for pair in pairs)
        for side, tokenizer in enumerate(tokenizers)
    )
    counts = np.array(
        [0] * SPECIAL_TOKEN_COUNT + [count for _, count in load_subword_corpus("en").count_pieces()]
    )
    softmax = {"common_tokens": choose_common_token_count(counts) if two_levels else 0}
    spec = TranslationSpec(TranslationConfig(**ADDITIVE_GRU | softmax), None, *tokenizers)
    module = TranslationTrainingModule(
        spec=spec,
        fingerprint="",
        metric_name="bleu",
        sources=sources,
        targets=targets,
        validation=None,
        metric=Bleu(),
    )
    module.build_networks(_CPU)
    return module


def _measure_token_rate(module, batches) -> float:
    """Time the trainer's step outside its loop, so that it can run the peers' batches."""
    keep_freed_memory()
    with WorkerPool(THREADS, _CPU) as pool:
        optimizer = Optimizer(module.networks, 0.05, pool)
        computer = GradientComputer(module, optimizer.parameters, pool, _CPU)
        for step, indices in enumerate(batches):
            if step == _WARMUP_BATCHES:
                started = time.perf_counter()
            _, shards = computer.compute_gradients(indices, "")
            optimizer.step(shards, module.count_loss_terms(indices), 0.001)
        return module.count_loss_terms(batches[_WARMUP_BATCHES:]) / (time.perf_counter() - started)
