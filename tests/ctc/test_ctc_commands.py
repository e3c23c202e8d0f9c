"""Check the `seqloom ctc` commands, the demo and the example in the docs."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from ctc_samples import ARPA, LETTERS, encode_path


@pytest.fixture
def _write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.json").write_text(json.dumps({name: i for i, name in enumerate(LETTERS)}))
    for name, path in (("one", "a d[ae]n"), ("two", "aa"), ("empty", "")):
        np.save(name, encode_path(path))


@pytest.mark.usefixtures("_write_input_files")
def test_decode_and_tune_commands_print_expected_output(command):
    decode = ["ctc", "decode", "one.npy", "empty.npy", "two.npy", "--labels", "labels.json"]
    assert command(*decode) == (0, "a dan\n\na\n", "")
    assert command(*decode, "--nbest", 2)[1] == "a dan\ta den\n\na\n"
    Path("hot.txt").write_bytes(b"\xef\xbb\xbfden\r\n")
    assert command(*decode, "--hotwords", "hot.txt", "--blank", 0)[1] == "a den\n\na\n"
    Path("hot.txt").write_text("den", "utf-16")
    assert command(*decode, "--hotwords", "hot.txt", "--encoding", "utf-16")[1] == "a den\n\na\n"
    record = json.loads(command(*decode, "--lm", ARPA, "--json")[1].splitlines()[0])
    assert (record["input"], record["output"]) == ("one.npy", "a den")
    expected_word = {"text": "den", "start": 2, "end": 5, "confidence": 0.4}
    assert record["nbest"][0]["words"][1] == expected_word
    Path("texts.txt").write_text("a dan\n\na\n")
    status, flags, stderr = command("ctc", "tune", *decode[2:], "--lm", ARPA, "--text", "texts.txt")
    assert (status, stderr) == (0, "Word error rate: 33.33% at first, 0.00% with:\n")
    assert command(*decode, "--lm", ARPA, *flags.split())[1] == "a dan\n\na\n"


@pytest.mark.usefixtures("_write_input_files")
def test_align_command_skips_unalignable_texts_with_a_warning(command):
    Path("texts.txt").write_text("a den\naa\n\na!\n \n")
    flags = ["--labels", "labels.json", "--text", "texts.txt"]
    status, stdout, stderr = command(
        "ctc", "align", "one.npy", "two.npy", "empty.npy", "one.npy", *flags
    )
    assert (status, stdout) == (0, "-0.9163\ta 0 1\tden 2 5\n\n0.0000\n\n")
    assert re.search("text 2, for two.npy.* 2 frames.*\n.*text 4.* '!' in 'a!'", stderr)
    status, _, stderr = command("ctc", "align", "one.npy", *flags)
    assert status == 2
    assert "found 5 texts for 1" in stderr


@pytest.mark.usefixtures("_write_input_files")
def test_decode_command_rejects_invalid_npy_files(command):
    np.save("pickled", np.array([{}]))
    Path("cut.npy").write_bytes(Path("one.npy").read_bytes()[:-9])
    Path("nothing.npy").touch()
    names = ["pickled.npy", "cut.npy", "nothing.npy", "labels.json"]
    messages = {name: f"{name} is not a complete .npy file" for name in names}
    for name, message in (messages | {"missing.npy": "Cannot read missing.npy"}).items():
        status, stdout, stderr = command("ctc", "decode", name, "--labels", "labels.json")
        assert (status, stdout, stderr.count("\n")) == (2, "", 1)
        assert message in stderr


def test_demo_command_prints_expected_values(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, stdout, _ = command("demo", "ctc")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    for expected in (
        '"the q"',
        "7 frames: 11",
        '"", with probability 0.36',
        '"a", with probability 0.64',
    ):
        assert expected in stdout


def test_ctc_doc_example_prints_the_documented_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/ctc.md").read_text("utf-8")
    code, expected = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == expected
