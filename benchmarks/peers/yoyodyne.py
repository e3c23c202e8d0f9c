"""Train and run Yoyodyne 0.5.27."""

import json
from pathlib import Path

from benchmarks.harness import (
    CommandResult,
    create_run_directory,
    read_lines,
    run_command,
    write_lines,
)
from benchmarks.peers.environments import install_peer
from seqloom.data.tokenizer import split_characters

# Tuned on development data: model class, width, batch size, learning rate and dropout.
# It trains slowly on a CPU, so small networks and batches do best within minutes.
_PRONUNCIATION = "SoftAttentionLSTMModel", 128, 32, 0.008, 0.15
_INFLECTION = "PointerGeneratorLSTMModel", 64, 16, 0.01, 0.1
_DECAY_PER_EPOCH = 0.87


def train_and_predict(
    name: str, train: Path, test: Path, seconds: float, seed: int, *, inflection: bool
) -> tuple[list[str], CommandResult]:
    """Train for `seconds`, excluding start-up and without validation, then predict `test`."""
    directory = create_run_directory(name)
    # Hangul syllables are decomposed into jamo, as seqloom does.
    train, test = (
        write_lines(
            directory / path.name, ("".join(split_characters(line)) for line in read_lines(path))
        )
        for path in (train, test)
    )
    model, width, batch_size, learning_rate, dropout = _INFLECTION if inflection else _PRONUNCIATION
    encoder = {"embedding_size": width // 2, "hidden_size": width // 2, "dropout": dropout}
    network = {
        "source_encoder": _build_class_config("yoyodyne.models.modules.LSTMEncoder", **encoder),
        "features_encoder": inflection,
        "embedding_size": width // 2,
        "decoder_hidden_size": width,
        "decoder_dropout": dropout,
        "label_smoothing": 0.1,
        "optimizer": _build_class_config("yoyodyne.optimizers.Adam", lr=learning_rate, beta2=0.98),
        "scheduler": _build_class_config(
            "torch.optim.lr_scheduler.ExponentialLR", gamma=_DECAY_PER_EPOCH
        ),
    }
    columns = {"features_col": 3} if inflection else {"target_sep": " "}
    files = {"model_dir": directory, "train": train, "predict": test}
    config = {
        "seed_everything": seed,
        "data": files | columns | {"batch_size": batch_size, "max_target_length": 64},
        "model": _build_class_config(f"yoyodyne.models.{model}", **network),
        "trainer": {
            "accelerator": "cpu",
            "max_time": f"00:00:{seconds // 60:02.0f}:{seconds % 60:02.0f}",
            "max_epochs": -1,
            "gradient_clip_val": 1.0,
            "limit_val_batches": 0,
            "enable_progress_bar": False,
        },
        "checkpoint": {"dirpath": directory, "filename": "model", "save_on_train_epoch_end": True},
        "prediction": {"path": directory / "outputs"},
    }
    (directory / "config.yaml").write_text(json.dumps(config, default=str))
    command, flags = install_peer("yoyodyne") / "yoyodyne", ["--config", "config.yaml"]
    result = run_command(command, "fit", *flags, cwd=directory)
    run_command(command, "predict", *flags, "--ckpt_path", "model.ckpt", cwd=directory)
    return read_lines(directory / "outputs"), result


def _build_class_config(class_path: str, **arguments) -> dict:
    return {"class_path": class_path, "init_args": arguments}
