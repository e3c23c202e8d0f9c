"""The task contract: train, save, load, predict, evaluate, resume, --init, serve and export."""

import base64
import json
import logging
import random
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from fastapi.testclient import TestClient
from safetensors.numpy import load

import seqloom
from seqloom import SeqloomError
from seqloom.data.reviews import generate_reviews
from seqloom.data.shapes import draw_scenes
from seqloom.data.tunes import RATE, TUNE, other_tune, performance
from seqloom.keywords import SettingKeywords
from seqloom.server.app import create_app
from seqloom.tasks.classify.task import ClassificationTask
from seqloom.tasks.registry import TASKS

# The models are too small to be good, and may warn of outputs that they do not end.
pytestmark = pytest.mark.filterwarnings("ignore::seqloom.SeqloomWarning")

SETTINGS = {"epochs": 2, "width": 8, "threads": 1}
WORDS = ["".join(random.Random(seed).choices("abcd", k=5)) for seed in range(40)]


@dataclass
class Example:
    """A task's training data, and two inputs."""

    data: list
    inputs: list[str]
    options: dict = field(default_factory=dict)


def write_recording(path, tunes, rng):
    soundfile.write(path, performance(tunes, rng)[0], RATE)
    return str(path)


def create_speech_example(directory):
    rng, names = np.random.default_rng(0), {0: "do", 2: "mi", 4: "so"}
    rows = [
        (write_recording(directory / f"{index}.wav", [(note,)], rng), names[note])
        for index, note in enumerate(4 * list(names))
    ]
    return Example(rows, [rows[0][0], rows[1][0]])


def create_trigger_example(directory):
    rng = np.random.default_rng(0)
    paths = [write_recording(directory / f"{index}.wav", [TUNE], rng) for index in range(8)]
    other_tunes = [other_tune(rng) for _ in range(40)]
    negatives = write_recording(directory / "negatives.wav", other_tunes, rng)
    return Example(paths, paths[:2], {"negatives": negatives, "false_alarms": 100})


def create_caption_example(directory):
    rows = [(str(scene[0]), scene[1]) for scene in draw_scenes(directory / "shapes", 20, seed=0)]
    return Example(rows, [rows[0][0], rows[1][0]], {"backbone": "pixels", "networks": 1})


EXAMPLE_FACTORIES = {
    "translate": lambda _: Example([(word, word[::-1]) for word in WORDS], WORDS[:2]),
    "classify": lambda _: Example(
        [review[:2] for review in generate_reviews(40, random.Random(0), unseen=False)],
        ["The meal was good.", "not bad"],
    ),
    "tag": lambda _: Example([(f"{word} left", "B-PER O") for word in WORDS], ["abc left", "left"]),
    "lm": lambda _: Example(WORDS, WORDS[:2]),
    "speech": create_speech_example,
    "trigger": create_trigger_example,
    "caption": create_caption_example,
}


@dataclass
class TrainedTask:
    name: str
    example: Example
    directory: Path
    model: object = None

    def train(self, out, **options):
        options = SETTINGS | self.example.options | {"quiet": True} | options
        return seqloom.train(self.name, self.example.data, out=out, **options)


@pytest.fixture(scope="module", params=TASKS)
def trained(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    task = TrainedTask(
        request.param, EXAMPLE_FACTORIES[request.param](directory), directory / "model"
    )
    return replace(task, model=task.train(task.directory))


class InterruptingHandler(logging.Handler):
    """Stops a run as Ctrl-C would, after its first validation."""

    def emit(self, record):
        if " epoch " in record.getMessage():
            raise KeyboardInterrupt


def read_weights(directory):
    return (directory / "weights.safetensors").read_bytes()


def post_inputs(model, inputs):
    if model.modality:
        inputs = [base64.b64encode(Path(path).read_bytes()).decode() for path in inputs]
    with TestClient(create_app(model), base_url="http://localhost") as client:
        return client.post("/predict", json={"inputs": inputs}).json()["results"]


def test_a_loaded_model_predicts_like_the_trained_one(trained):
    loaded = seqloom.load(trained.directory, task=trained.name, threads=1)
    inputs = trained.example.inputs
    assert type(loaded) is type(trained.model)
    assert loaded.predict(inputs) == trained.model.predict(inputs)
    assert loaded.predict(inputs[0]) == pytest.approx(loaded.predict(inputs)[0], abs=1e-4)


def test_the_directory_holds_only_the_declared_files(trained):
    names = {path.name for path in trained.directory.glob("[!.]*")}
    common_names = {"config.json", "settings.toml", "training.json", "weights.safetensors"}
    assert common_names <= names <= common_names | set(TASKS[trained.name].file_names)


def test_evaluation_gives_finite_json(trained):
    record = trained.model.evaluate(trained.example.data[:6]).to_dict()
    assert json.loads(json.dumps(record, allow_nan=False)).keys() == record.keys() != set()


def test_resumed_and_uninterrupted_runs_save_identical_weights(trained, tmp_path):
    logger, handler = logging.getLogger("seqloom"), InterruptingHandler()
    logger.addHandler(handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            trained.train(tmp_path, quiet=False)
    finally:
        logger.removeHandler(handler)
    assert (tmp_path / "resume.safetensors").exists()
    trained.train(tmp_path, resume=True)
    assert read_weights(tmp_path) == read_weights(trained.directory)


def test_init_starts_from_the_stored_weights(trained, tmp_path):
    trained.train(tmp_path, init=trained.directory, epochs=1, seed=2, learning_rate=1e-7)
    before, after = load(read_weights(trained.directory)), load(read_weights(tmp_path))
    matrix_names = [name for name, array in before.items() if array.ndim > 1]
    assert matrix_names
    for name in matrix_names:
        np.testing.assert_allclose(after[name], before[name], atol=1e-4, err_msg=name)


def test_the_server_and_the_command_agree(trained, command):
    inputs = trained.example.inputs
    _, output, _ = command(
        "predict", trained.directory, "--json", "--threads", 1, stdin="\n".join(inputs).encode()
    )
    results = post_inputs(trained.model, inputs)
    records = [{"input": text} | result for text, result in zip(inputs, results, strict=True)]
    assert records == list(map(json.loads, output.splitlines()))


def test_the_exported_graph_runs(trained, tmp_path):
    path = tmp_path / "model.onnx"
    if trained.name == "caption":
        with pytest.raises(SeqloomError, match="backbone is not part of it"):
            seqloom.export(trained.directory, path)
        return
    seqloom.export(trained.directory, path)
    inputs = trained.example.inputs
    if trained.name == "trigger":
        times = [detection.time for detection in seqloom.Detector(path).detect(inputs[0])]
        assert times == trained.model.predict(inputs[0])
        return
    input_lists = [inputs, inputs] if trained.name == "translate" else [inputs]
    arrays = seqloom.onnx_inputs(trained.directory, *input_lists)
    (log_probs,) = onnxruntime.InferenceSession(path).run(None, arrays)
    assert len(log_probs) == len(inputs)
    np.testing.assert_allclose(np.exp(log_probs).sum(axis=-1), 1, atol=1e-4)


def test_an_unsupported_option_is_named(trained, command):
    flag = ["--threshold", 0.5] if trained.name != "trigger" else ["--beam", 2]
    status, _, messages = command("predict", trained.directory, *flag)
    assert (status, messages) == (
        2,
        f"seqloom: error: {flag[0]} is not supported by {trained.name} models.\n",
    )


def test_the_setting_keywords_are_those_of_the_config_classes():
    names = {name for task in TASKS.values() for name in task.config_type.get_names()}
    assert names == SettingKeywords.__optional_keys__


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("classify", {"beam": 2}, "--beam is not supported by classify models"),
        ("translate", {"heads": 8}, "--heads is not supported by lstm networks"),
        ("speech", {"decoder_layers": 2}, "--decoder-layers is not supported by the ctc head"),
        ("classify", {"architecture": "mean", "encoder_layers": 2}, "by the mean architecture"),
    ],
)
def test_a_setting_without_effect_is_rejected(task, settings, message, tmp_path):
    with pytest.raises(SeqloomError, match=message):
        seqloom.train(task, [("a", "b")], out=tmp_path, **settings)


class InitialTask(ClassificationTask):
    """Reads a list of words, and learns whether each starts with an a."""

    name = "initial"

    def read_examples(self, data, options, group, model):
        words = Path(data[0]).read_text().split()
        rows = [(" ".join(word), "yes" if word[0] == "a" else "no") for word in words]
        return super().read_examples(rows, options, group, model)


def test_a_new_task_needs_one_class_and_one_entry(monkeypatch, command, tmp_path):
    monkeypatch.setitem(TASKS, "initial", InitialTask())
    rng = random.Random(0)
    words = {"".join(rng.choices("ab", k=rng.randint(2, 7))) for _ in range(300)}
    (path := tmp_path / "words.txt").write_text("\n".join(sorted(words)))
    flags = ["--epochs", 30, "--width", 16, "--learning-rate", 0.02, "--threads", 1]
    assert command("train", "initial", path, "--out", tmp_path / "model", *flags)[0] == 0
    assert command("predict", tmp_path / "model", stdin=b"a b b\nb a a\n")[1] == "yes\nno\n"
    model = seqloom.load(tmp_path / "model")
    assert model.task == "initial"
    assert model.evaluate([path])["accuracy"] > 95
    assert [result["output"] for result in post_inputs(model, ["a b", "b a"])] == ["yes", "no"]
