"""The flags, JSON keys and stored keys of released versions: additions pass, removals fail.

The snapshots were recorded from commit ef30dc5. To add the names of a later release, run this file
on that release with SEQLOOM_RECORD_INTERFACE=1. Only the public interface is used here.
"""

import base64
import json
import os
import re
import signal
import struct
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import torch
from fastapi.testclient import TestClient
from safetensors import safe_open

import seqloom
from seqloom.data.relations import generate_sentences
from seqloom.data.shapes import draw_scenes
from seqloom.data.tunes import RATE, TUNE, other_tune, performance
from seqloom.server.app import create_app

FIXTURES = Path(__file__).parent.parent / "fixtures"
MODELS, CHECKPOINTS = FIXTURES / "format-1-tasks", FIXTURES / "released/checkpoints"
TRANSLATOR = FIXTURES / "format-1/lstm"

COMMANDS = [
    *"demo train predict evaluate diagnose listen serve export score".split(),
    *(f"vectors {name}" for name in "train similar analogy evaluate plot convert".split()),
    *("vectors bias", "vectors debias", "ctc decode", "ctc align", "ctc tune"),
]

# {models} and {translator} are format-1 fixtures; other paths are in the `workspace` fixture.
JSON_COMMANDS = {
    "predict translate": "predict {translator} date.txt --nbest 2 --attention",
    "predict translate samples": "predict {translator} date.txt --samples 2 --seed 1",
    "predict classify": "predict {models}/classify {models}/sentences.txt",
    "predict tag": "predict {models}/tag {models}/sentences.txt",
    "predict lm": "predict {models}/lm {models}/lines.txt",
    "predict lm samples": "predict {models}/lm --prefix a --samples 2 --seed 1",
    "predict speech": "predict {models}/speech {models}/tune.flac",
    "predict trigger": "predict {models}/trigger {models}/tune.flac --threshold 0.2",
    "predict caption": "predict {models}/caption {models}/shapes.png --attention",
    "evaluate translate": "evaluate {translator} dates.tsv --columns 1,2 --by 3",
    "evaluate classify": "evaluate {models}/classify reviews.tsv --columns 1,2 --by 3",
    "evaluate tag spans": "evaluate {models}/tag names.conll",
    "evaluate lm": "evaluate {models}/lm {models}/lines.txt",
    "evaluate speech": "evaluate {models}/speech speech.tsv",
    "evaluate trigger": "evaluate {models}/trigger tune/0.wav --negatives others.wav "
    "--noise noise.wav --snr 10 --threshold 0.01",
    "evaluate caption": "evaluate {models}/caption captions.tsv",
    "diagnose translate": "diagnose {translator} dates.tsv --columns 1,2 --exact --nodes 20",
    "diagnose speech": "diagnose {models}/speech speech.tsv --no-sweep",
    "diagnose caption": "diagnose {models}/caption captions.tsv --no-sweep",
    "score": "score text.txt other.txt --ref text.txt --sentences --explain --resamples 40 "
    "--metric bleu,chrf,chrf++,wer,cer,exact,rouge-l,cider-d",
    "score short": "score date.txt --ref date.txt --tokenize none",
    "vectors similar": "vectors similar words.slv he",
    "vectors analogy": "vectors analogy words.slv he she man",
    "vectors evaluate": "vectors evaluate words.slv analogies.txt ratings.txt",
    "vectors bias": "vectors bias words.slv --pairs pairs.txt --weat weat.json --top 2",
    "vectors debias": "vectors debias words.slv --pairs pairs.txt --weat weat.json --top 2 "
    "--evaluate analogies.txt --out debiased.slv --overwrite",
    "ctc decode": "ctc decode scores.npy --labels labels.json --nbest 2",
    "ctc align": "ctc align scores.npy scores.npy --labels labels.json --text transcripts.txt",
    "ctc tune": "ctc tune scores.npy --labels labels.json --text transcript.txt --lm tiny.arpa",
}

TRAINING_ARGUMENTS = {
    "translate-lstm": "translate {words} --copy",
    "translate-gru": "translate {words} --architecture gru --attention additive",
    "translate-transformer": "translate {words} --architecture transformer --config subwords.toml",
    "classify": "classify {checkpoints}/classify/data.tsv",
    "classify-mean": "classify {checkpoints}/classify/data.tsv --architecture mean "
    "--vectors words.slv",
    "tag": "tag names.conll --vectors words.slv",
    "lm": "lm lines.txt",
    "speech": "speech {checkpoints}/speech/data.tsv",
    "speech-joint": "speech {checkpoints}/speech/data.tsv --head joint",
    "trigger": "trigger tune --negatives others.wav",
    "caption": "caption captions.tsv --backbone pixels",
}
# Model format 2 stores hashes, since these keys held readable training words.
REMOVED_PREFIXES = ("words.json .symbols", "words.json .units")
NOT_EXPORTABLE = {"translate-gru", "caption"}


def assert_snapshot_subset(snapshot_name, names):
    path = FIXTURES / "released/interface" / f"{snapshot_name.replace(' ', '-')}.txt"
    if os.environ.get("SEQLOOM_RECORD_INTERFACE"):
        recorded = path.read_text("utf-8").splitlines() if path.exists() else []
        path.write_text("".join(f"{name}\n" for name in sorted({*recorded, *names})), "utf-8")
    lines = path.read_text("utf-8").splitlines()
    expected = {line for line in lines if not line.startswith(REMOVED_PREFIXES)}
    assert expected
    assert sorted(expected - set(names)) == []


def list_key_paths(value, prefix=""):
    """Yield the path of every key, as in `.nbest[].text`, with the type of each scalar value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            yield from list_key_paths(item, f"{prefix}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_key_paths(item, f"{prefix}[]")
    elif value is not None:
        yield f"{prefix}: {'number' if type(value) in (int, float) else type(value).__name__}"


def list_stored_names(path):
    if path.suffix == ".json":
        yield from list_key_paths(json.loads(path.read_bytes()))
    elif path.suffix == ".toml":
        yield from list_key_paths(tomllib.loads(path.read_text("utf-8")))
    elif path.suffix == ".safetensors":
        with safe_open(path, "numpy") as tensors:
            yield from tensors.keys()
    elif path.suffix == ".onnx":
        model = onnx.load(path)
        yield from (f"input {index} {node.name}" for index, node in enumerate(model.graph.input))
        yield from (f"output {index} {node.name}" for index, node in enumerate(model.graph.output))
        yield from (f"metadata {entry.key}" for entry in model.metadata_props)
    elif path.suffix == ".slv":
        magic, _, _, length = struct.unpack_from("<8sIIQ", content := path.read_bytes())
        yield f"magic {magic.hex()}"
        yield from list_key_paths(json.loads(content[24 : 24 + length]))


def list_directory_names(directory):
    for path in directory.glob("[!.]*"):
        yield path.name
        yield from (f"{path.name} {name}" for name in list_stored_names(path))


def split_arguments(template):
    words = CHECKPOINTS / "translate/data.tsv"
    paths = {"models": MODELS, "translator": TRANSLATOR, "checkpoints": CHECKPOINTS, "words": words}
    return [argument.format(**paths) for argument in template.split()]


@contextmanager
def interrupt_first_step():
    """Send SIGINT during the first forward pass of training, which saves a checkpoint."""

    def send_interrupt(module, inputs):
        if module.training and torch.is_grad_enabled():
            handle.remove()
            signal.raise_signal(signal.SIGINT)

    with torch.nn.modules.module.register_module_forward_pre_hook(send_interrupt) as handle:
        yield


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("workspace"), np.random.default_rng(0)
    words = "he she man woman".split() + [f"word{index}" for index in range(60)]
    seqloom.Vectors(words, rng.normal(size=(len(words), 6))).save(directory / "words.slv")
    np.save(directory / "scores.npy", np.log(np.eye(5)[[2, 1, 3, 2, 0, 4]] + 0.01))
    (directory / "tune").mkdir()
    for index in range(8):
        soundfile.write(directory / f"tune/{index}.wav", performance([TUNE], rng)[0], RATE)
    other_tunes = [TUNE, *(other_tune(rng) for _ in range(30))]
    soundfile.write(directory / "others.wav", performance(other_tunes, rng)[0], RATE)
    soundfile.write(directory / "noise.wav", rng.normal(0, 0.01, 3 * RATE), RATE)
    scenes = draw_scenes(directory / "shapes", 20, seed=0)
    association_test = {
        "first_target": words[4:7],
        "second_target": words[7:10],
        "first_attribute": ["he", "man"],
        "second_attribute": ["she", "woman"],
    }
    texts = {
        "date.txt": "March 31st, 2009\n",
        "dates.tsv": "March 31st, 2009\t2009-03-30\tx\nJune 6th, 2047\t2047-06-06\ty\n",
        "reviews.tsv": "The meal was superb.\tpositive\tx\nA dire film.\tnegative\ty\n",
        "names.conll": "".join(
            f"{name} B-PER\nleft O\n{town} B-LOC\n\n"
            for name in ("Ada", "Alan", "Grace", "Kurt")
            for town in ("Turin", "Bonn", "Leeds")
        ),
        "lines.txt": "\n".join(words),
        "speech.tsv": f"{MODELS / 'tune.flac'}\tdo do\n",
        "captions.tsv": "".join(f"{scene[0]}\t{scene[1]}\n" for scene in scenes),
        "text.txt": "the cat sat on the mat\nit rains today\n",
        "other.txt": "the cat is on the mat\nit is raining\n",
        "analogies.txt": ": people\nhe she man woman\nman woman he she\n",
        "ratings.txt": "he she 1\nman woman 2\nhe man 4\n",
        "pairs.txt": "he she\nman woman\n",
        "weat.json": json.dumps([association_test]),
        "labels.json": json.dumps(["", " ", "a", "c", "t"]),
        "transcript.txt": "a cat\n",
        "transcripts.txt": "a cat\na cat a cat a cat\n",
        "tiny.arpa": "\\data\\\nngram 1=3\n\\1-grams:\n-1 a\n-1 cat\n-1 </s>\n\\end\\\n",
        "subwords.toml": 'source_units = "subwords"\ntarget_units = "subwords"\nsubwords = 30\n'
        "common_tokens = 8\n",
        "corpus.txt": "\n".join(generate_sentences(300, seed=0)),
    }
    for name, text in texts.items():
        (directory / name).write_text(text, "utf-8")
    return directory


@pytest.fixture
def run_command(command, workspace, monkeypatch):
    """Run a command in `workspace`, check its exit status and return its standard output."""
    monkeypatch.chdir(workspace)

    def run(*arguments, expected_status=0):
        status, output, messages = command(*arguments)
        assert status == expected_status, messages
        return output

    return run


def test_flags(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    names = set()
    for name in COMMANDS:
        status, output, _ = command(*name.split(), "--help")
        assert status == 0
        for label, description in re.findall(r"(?m)^\W*?((?:--[\w-]+ )+|[A-Z]+ )(.*)", output):
            flags = label.split() if label.startswith("--") else []
            names |= {f"{name} {flag}" for flag in flags}
            for choices in re.findall(r"\[choices: (.*?)\]", description):
                names |= {" ".join([name, *flags[:1], choice]) for choice in choices.split(", ")}
    assert_snapshot_subset("flags", names)


@pytest.mark.parametrize("name", JSON_COMMANDS)
def test_json_keys(run_command, name):
    output = run_command(*split_arguments(JSON_COMMANDS[name]), "--json")
    assert_snapshot_subset(f"json {name}", set(list_key_paths(parse_json_lines(output))))


def test_listen_json_keys(run_command):
    output = run_command("listen", MODELS / "trigger", MODELS / "tune.flac", "--threshold", 0.2)
    assert_snapshot_subset("json listen", set(list_key_paths(parse_json_lines(output))))


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("task", "request_body"),
    [
        ("translate", {"inputs": ["June 6th"], "beam": 2, "alpha": 1, "nbest": 2, "attention": 1}),
        ("classify", {"inputs": ["The meal was not good."], "nbest": 2}),
        ("tag", {"inputs": ["Ada left Bonn"]}),
        ("lm", {"inputs": ["ab cab"]}),
        ("speech", {"inputs": [MODELS / "tune.flac"], "beam": 2}),
        ("trigger", {"inputs": [MODELS / "tune.flac"]}),
        ("caption", {"inputs": [MODELS / "shapes.png"], "attention": True}),
        ("vectors", {"words": ["he"], "top": 2}),
    ],
)
def test_server_keys(workspace, task, request_body):
    if task == "vectors":
        model = seqloom.Vectors.load(workspace / "words.slv")
    else:
        model = seqloom.load(TRANSLATOR if task == "translate" else MODELS / task)
    content = json.dumps(
        request_body, default=lambda path: base64.b64encode(path.read_bytes()).decode()
    )
    with TestClient(create_app(model), "http://localhost") as client:
        responses = {
            "predict": client.post("/predict", json=json.loads(content)),
            "invalid": client.post("/predict", json={}),
            "health": client.get("/health"),
        }
        assert "/predict" in client.get("/openapi.json").json()["paths"]
        assert client.get("/").headers["content-type"].startswith("text/html")
    bodies = {
        f"{name} {response.status_code}": response.json() for name, response in responses.items()
    }
    assert_snapshot_subset(f"server {task}", set(list_key_paths(bodies)))


@pytest.mark.parametrize("name", TRAINING_ARGUMENTS)
def test_model_directory_keys(run_command, tmp_path, name):
    arguments = ["train", *split_arguments(TRAINING_ARGUMENTS[name]), "--out", tmp_path / "model"]
    with interrupt_first_step():
        run_command(*arguments, "--width", 8, "--epochs", 3, "--threads", 1, expected_status=130)
    if name not in NOT_EXPORTABLE:
        run_command("export", tmp_path / "model", "--out", tmp_path / "model/exported.onnx")
    assert_snapshot_subset(f"stored {name}", set(list_directory_names(tmp_path / "model")))


def test_finished_run_keys(run_command, tmp_path):
    data = CHECKPOINTS / "translate/data.tsv"
    run_command("train", "translate", data, "--out", tmp_path, "--width", 8, "--epochs", 1)
    assert_snapshot_subset("stored finished", set(list_stored_names(tmp_path / "training.json")))


@pytest.mark.parametrize("method", ["skipgram", "glove"])
def test_native_vector_keys(run_command, tmp_path, method):
    path, options = tmp_path / "words.slv", ["--method", method, "--dim", 4, "--epochs", 1]
    run_command("vectors", "train", "corpus.txt", "--out", path, *options)
    assert_snapshot_subset(f"stored vectors {method}", set(list_stored_names(path)))
