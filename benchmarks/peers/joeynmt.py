"""Measure the training throughput of JoeyNMT 2.3.0."""

import json
import re
from pathlib import Path

from benchmarks.harness import create_run_directory, run_command, write_lines
from benchmarks.peers.environments import install_peer
from benchmarks.peers.pieces import load_subword_corpus


def measure_token_rates(stem: Path, steps_per_report: int) -> list[float]:
    """Train the additive GRU for one unshuffled epoch, and return the logged tokens per second."""
    directory = create_run_directory("joeynmt")

    def build_side_config(language: str) -> dict:
        tokens = (piece for piece, _ in load_subword_corpus(language).count_pieces())
        vocabulary = write_lines(directory / f"vocabulary.{language}", tokens)
        return {"lang": language, "level": "word", "voc_file": vocabulary}

    layer = {"type": "recurrent", "rnn_type": "gru", "embeddings": {"embedding_dim": 256}}
    config = {
        "name": "throughput",
        "model_dir": directory / "model",
        "use_cuda": False,
        "data": {
            "train": stem,
            "dev": stem,
            "src": build_side_config("fr"),
            "trg": build_side_config("en"),
        },
        "testing": {"eval_metrics": ["bleu"]},
        "training": {
            "batch_size": 64,
            "shuffle": False,
            "epochs": 1,
            "learning_rate": 0.002,
            "clip_grad_norm": 1.0,
            "scheduling": "exponential",
            "decrease_factor": 1.0,
            "logging_freq": steps_per_report,
        },
        "model": {
            "encoder": layer | {"hidden_size": 256, "bidirectional": True},
            "decoder": layer | {"hidden_size": 512, "attention": "bahdanau"},
        },
    }
    (directory / "config.yaml").write_text(json.dumps(config, default=str))
    python = install_peer("joeynmt") / "python"
    log = run_command(
        python, "-m", "joeynmt", "train", directory / "config.yaml", "--skip-test"
    ).log
    return [float(rate) for rate in re.findall(r"Tokens per Sec: +(\d+)", log)]
