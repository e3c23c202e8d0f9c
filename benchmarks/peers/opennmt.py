"""Train and run OpenNMT-py 3.5.1."""

import json
from pathlib import Path

from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    CommandResult,
    create_run_directory,
    read_lines,
    run_command,
    write_lines,
)
from benchmarks.peers.environments import install_peer
from benchmarks.peers.pieces import load_subword_corpus

_COMMON = {
    "encoder_type": "brnn",
    "layers": 1,
    "dropout": [0.0],
    "label_smoothing": 0.1,
    "param_init": 0.1,
    "optim": "adam",
    "adam_beta2": 0.98,
    "max_grad_norm": 1,
    "normalization": "tokens",
    "bucket_size": 29_000,
    "num_workers": 0,
}
# These settings gave the highest BLEU in three minutes on two cores.
TUNED_LSTM = _COMMON | {
    "rnn_type": "LSTM",
    "word_vec_size": 192,
    "hidden_size": 192,
    "global_attention": "dot",
    "input_feed": 0,
    "learning_rate": 0.008,
    "batch_type": "tokens",
    "batch_size": 800,
    "train_steps": 2_200,
    "start_decay_steps": 1_300,
    "decay_steps": 200,
    "learning_rate_decay": 0.6,
}
ADDITIVE_GRU = _COMMON | {
    "rnn_type": "GRU",
    "word_vec_size": 256,
    "hidden_size": 512,
    "global_attention": "mlp",
    "input_feed": 1,
    "learning_rate": 0.002,
    "batch_type": "sents",
    "batch_size": 64,
    "train_steps": 180,
    "start_decay_steps": 130,
    "decay_steps": 20,
    "learning_rate_decay": 0.5,
}


def train_model(name: str, language: str, settings: dict, files=None) -> tuple[Path, CommandResult]:
    """Train a model. Only `onmt_train` is timed, not the subword and vocabulary preparation."""
    directory, sides = (
        create_run_directory(name),
        [load_subword_corpus(language), load_subword_corpus("en")],
    )
    source, target = files or (side.write_split("train") for side in sides)
    source_vocabulary, target_vocabulary = (
        write_lines(
            directory / f"vocabulary.{side.language}",
            (f"{piece}\t{count}" for piece, count in side.count_pieces()),
        )
        for side in sides
    )
    config = settings | {
        "data": {"corpus_1": {"path_src": source, "path_tgt": target}},
        "src_vocab": source_vocabulary,
        "tgt_vocab": target_vocabulary,
        "save_model": directory / "model",
        "save_checkpoint_steps": settings["train_steps"],
    }
    (directory / "config.yaml").write_text(json.dumps(config, default=str))
    result = run_command(
        install_peer("opennmt") / "onmt_train", "-config", directory / "config.yaml"
    )
    return next(directory.glob("model*.pt")).rename(directory / "model.pt"), result


def translate_test_set(
    model: Path, language: str, alpha: float, latency: bool = False
) -> tuple[list[str], dict]:
    """Return beam-5 outputs for test2016, and timings that exclude loading the model."""
    output, source = (
        model.with_name("outputs"),
        load_subword_corpus(language).write_split("test2016"),
    )
    script = [install_peer("opennmt") / "python", BENCHMARK_DIRECTORY / "peers/in_opennmt.py"]
    timings = run_command(*script, model, source, output, alpha, int(latency)).parse_last_json()
    return load_subword_corpus("en").detokenize_lines(read_lines(output)), timings
