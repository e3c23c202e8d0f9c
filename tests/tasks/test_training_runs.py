"""Trains translation models end to end: budgets, resuming, --init and validation errors."""

import json
import os
import random
import shutil
import signal

import pytest

import seqloom
from seqloom import SeqloomError, SeqloomWarning
from seqloom.cores import count_available_cores
from seqloom.model_directory import ModelDirectory
from seqloom.training.trainer import Trainer

SHORT_RUN = {"epochs": 2, "width": 16, "dropout": 0.2, "batch_tokens": 200, "threads": 2}


def train_translator(data, out, **options):
    return seqloom.train("translate", data, out=out, **{"quiet": True} | options)


def read_weights(directory):
    return (directory / "weights.safetensors").read_bytes()


def read_state(directory):
    return json.loads((directory / "training.json").read_text())["position"]


@pytest.fixture(scope="module")
def uninterrupted_directory(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    train_translator(table, directory, **SHORT_RUN)
    return directory


@pytest.fixture
def schedule_interrupt(monkeypatch):
    """Return a function that schedules a SIGINT during the step with a given number."""

    def patch_trainer(step):
        run_step = Trainer.run_step

        def run_interrupted_step(self, indices):
            if self.state.step == step:
                signal.raise_signal(signal.SIGINT)
            run_step(self, indices)

        monkeypatch.setattr(Trainer, "run_step", run_interrupted_step)

    return patch_trainer


@pytest.mark.parametrize(
    "network",
    [
        {"architecture": "gru", "attention": "additive", "networks": 2},
        {"architecture": "lstm", "attention": "none", "reverse_source": True},
        {"architecture": "transformer"},
    ],
    ids=lambda network: network["architecture"],
)
def test_each_architecture_learns_reversal(table, reversals, tmp_path, network):
    model = train_translator(
        table, tmp_path, epochs=14, width=48, dropout=0.0, threads=1, **network
    )
    assert model.evaluate(reversals[:50])["symbol_error_rate"] < 25


def test_saved_settings_reproduce_the_weights_unless_the_seed_differs(
    table, uninterrupted_directory, tmp_path
):
    train_translator(
        table, tmp_path / "same", config=uninterrupted_directory / "settings.toml", threads=2
    )
    train_translator(
        table,
        tmp_path / "other",
        config=uninterrupted_directory / "settings.toml",
        threads=2,
        seed=2,
    )
    assert (
        read_weights(tmp_path / "same")
        == read_weights(uninterrupted_directory)
        != read_weights(tmp_path / "other")
    )


@pytest.mark.parametrize("step", [0, 17])
def test_sigint_saves_a_model_that_resumes_to_the_same_weights(
    table, uninterrupted_directory, tmp_path, schedule_interrupt, step
):
    schedule_interrupt(step)
    with pytest.raises(KeyboardInterrupt):
        train_translator(table, tmp_path, **SHORT_RUN)
    assert read_state(tmp_path)["step"] == step + 1
    assert len(seqloom.load(tmp_path).score(["abc"], ["C B A"])) == 1
    train_translator(table, tmp_path, resume=True, threads=2)
    assert read_weights(tmp_path) == read_weights(uninterrupted_directory)
    assert not (tmp_path / "resume.safetensors").exists()


def test_resumed_run_uses_only_the_remaining_minutes(table, tmp_path, schedule_interrupt):
    schedule_interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train_translator(table, tmp_path, minutes=60, width=16)
    run = json.loads((tmp_path / "training.json").read_text())
    run["position"]["seconds"] = 3_600
    (tmp_path / "training.json").write_text(json.dumps(run))
    train_translator(table, tmp_path, resume=True)
    assert (read_state(tmp_path)["step"], read_state(tmp_path)["finished"]) == (4, True)


def test_run_without_budget_stops_on_a_validation_plateau(tmp_path):
    rng = random.Random(0)
    noise = [(str(index), rng.choice("xyz")) for index in range(40)]
    train_translator(noise, tmp_path, width=8, threads=1)
    state = read_state(tmp_path)
    assert state["finished"]
    assert state["cool_down_start"] < state["step"]
    assert state["best"]["validation_score"] == max(r["validation_score"] for r in state["history"])


def test_existing_model_is_replaced_only_with_overwrite(
    table, reversals, uninterrupted_directory, tmp_path, capsys
):
    directory = shutil.copytree(uninterrupted_directory, tmp_path / "model")
    (directory / "notes.txt").write_text("mine")
    for data, options, message in [
        (table, {}, "already holds a model"),
        (reversals, {"resume": True}, "data differ"),
        (table, {"resume": True, "epochs": 3}, "cannot change"),
        (table, {"overwrite": True, "columns": "1,9"}, "no column 9"),
    ]:
        with pytest.raises(SeqloomError, match=message):
            train_translator(data, directory, **options)
    train_translator(table, directory, resume=True, quiet=False)
    assert "nothing to resume" in capsys.readouterr().err
    assert read_weights(directory) == read_weights(uninterrupted_directory)
    with pytest.raises(SeqloomError, match="not a seqloom model"):
        train_translator(table, tmp_path, overwrite=True)
    with ModelDirectory(directory).acquire_lock(), pytest.raises(SeqloomError, match="Another run"):
        train_translator(table, directory, overwrite=True)
    train_translator(table, directory, overwrite=True, epochs=1, width=8)
    assert read_weights(directory) != read_weights(uninterrupted_directory)
    assert (directory / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 0.01}, "too short"),
        ({"minutes": 1, "epochs": 1}, "not both"),
        ({"widht": 3}, "no setting 'widht'"),
        ({"width": "wide"}, "width must be a valid integer"),
        ({"architecture": "cnn"}, "architecture must be 'lstm', 'gru' or 'transformer'"),
        ({"device": "abacus"}, "Cannot use the device"),
        ({"source_units": "characters+tags"}, "has 1 column"),
    ],
)
def test_invalid_options_raise_and_create_no_directory(table, tmp_path, options, message):
    with pytest.raises(SeqloomError, match=message):
        train_translator(table, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_long_pairs_are_skipped_with_their_row_numbers(reversals, tmp_path):
    rows = [*reversals[:30], ("a" * 501, "A"), ("b", "B" * 5_001)]
    with pytest.warns(SeqloomWarning) as records:
        train_translator(rows, tmp_path, valid=reversals[30:40], epochs=1, width=8)
    assert [str(warning.message)[-7:] for warning in records] == ["row 32.", "row 31."]


def test_init_reuses_weights_and_extends_the_vocabulary(model_directory, reversals, tmp_path):
    rows = [(source.replace("e", "z"), target.replace("E", "Z")) for source, target in reversals]
    model = train_translator(rows[50:], tmp_path, init=model_directory, epochs=2, threads=1)
    assert model.evaluate(rows[:50])["exact"] >= 80
    assert model.predict("abz") == "Z B A"


def test_inflection_copies_out_of_vocabulary_letters(reversals, tmp_path):
    suffixes = {"N;PL": "s", "V;PST": "ed"}
    rows = [
        (word, word + suffix, tags)
        for word, _ in reversals[:300]
        for tags, suffix in suffixes.items()
    ]
    model = train_translator(rows, tmp_path, columns="1+3,2", epochs=8, threads=1)
    assert model.spec.config.network.copy
    assert model.predict([("cabd", "N;PL"), "cabd\tV;PST"]) == ["cabds", "cabded"]
    with pytest.warns(SeqloomWarning, match="ж"):
        assert model.predict("caжd\tN;PL") == "caжds"
    with pytest.raises(SeqloomError, match=r"reads 2.*--columns 1\+3,2"):
        model.predict("cabd")


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", 8)])
def test_thread_count_respects_the_cgroup_quota(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr("seqloom.cores._CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert count_available_cores() == cores
