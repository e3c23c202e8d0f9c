"""On Python 3.15, for which ONNX Runtime has no build, commands that need it report that."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

MODELS = Path(__file__).parent / "fixtures/format-1-tasks"
TRIGGER, RECORDING = MODELS / "trigger", MODELS / "tune.flac"


@pytest.fixture(autouse=True)
def _simulate_python_3_15(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # find_spec gives None; import fails
    monkeypatch.setattr("seqloom.errors.sys", SimpleNamespace(version_info=(3, 15, 0)))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        ["listen", TRIGGER, RECORDING],
        ["listen", TRIGGER / "detector.onnx", RECORDING],
        ["predict", TRIGGER, RECORDING],
        ["serve", TRIGGER, "--port", 0],
        ["evaluate", TRIGGER, RECORDING],
        ["train", "trigger", RECORDING, "--out", "model"],
        ["train", "trigger", "--phrase", "hey loom", "--voices", "piper.onnx", "--out", "model"],
        ["demo", "trigger"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_explains_why_onnxruntime_is_missing(command, arguments):
    status, _, messages = command(*arguments)
    assert status == 2
    assert "needs ONNX Runtime, which has no build for Python 3.15. Use Python 3.14" in messages


def test_other_commands_do_not_need_onnxruntime(command):
    assert command("predict", MODELS / "speech", RECORDING)[1].endswith("do so mi\n")
    assert command("export", MODELS / "lm", "--out", "lm.onnx")[0] == 0
