"""No command or function overwrites one of its own inputs."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqloom
from seqloom import SeqloomError

FIXTURES = Path(__file__).parent / "fixtures"
DATES = "March 31st, 2009\t2009-03-31\nJune 6th, 2047\t2047-06-06\n"

# The command, in which {output} is a name for the input, and that input.
COMMANDS = [
    ("evaluate model dates.html --report {output}", "dates.html"),
    ("evaluate model text.txt dates.html --report {output}", "dates.html"),
    ("evaluate model text.txt --hotwords dates.html --report {output}", "dates.html"),
    ("evaluate trigger text.txt --negatives dates.html --report {output}", "dates.html"),
    ("diagnose model dates.html --report {output}", "dates.html"),
    ("export trigger --out {output} --overwrite", "trigger/detector.onnx"),
    ("train translate dates.html --out {output} --overwrite", "dates.html"),
    ("train translate dates.tsv --init model --out {output} --overwrite", "model"),
    ("vectors train text.txt --out {output} --overwrite", "text.txt"),
    ("vectors train corpus --out {output} --overwrite", "corpus/part.txt"),
    ("vectors train text.txt --init words.slv --out {output} --overwrite", "words.slv"),
    ("vectors convert words.slv --limit 1 --out {output} --overwrite", "words.slv"),
    ("vectors debias words.slv --out {output} --overwrite", "words.slv"),
    ("vectors debias words.slv --pairs text.txt --out {output} --overwrite", "text.txt"),
    ("vectors debias words.slv --out {output} --overwrite --evaluate text.txt", "text.txt"),
    ("vectors debias words.slv --words dates.html --out new.slv --report {output}", "dates.html"),
    ("vectors plot words.slv --words list.svg --out {output}", "list.svg"),
    ("vectors plot words.slv --arrows list.svg --out {output}", "list.svg"),
]


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURES / "format-1/lstm", "model")
    shutil.copytree(FIXTURES / "format-1-tasks/trigger", "trigger")
    os.mkdir("corpus")
    Path("dates.tsv").write_text(DATES)
    Path("dates.html").hardlink_to("dates.tsv")
    for name in ("text.txt", "corpus/part.txt", "list.svg"):
        Path(name).write_text("he she\nshe he\n")
    seqloom.Vectors(["he", "she"], np.eye(2)).save("words.slv")


@pytest.mark.parametrize(("template", "input_name"), COMMANDS)
def test_output_that_names_an_input_is_rejected(command, template, input_name):
    path = Path(input_name)
    (symlink := Path(f"symlink{path.suffix}")).symlink_to(path)
    aliases = [path, path.absolute(), f"corpus/../{path}", symlink]
    if path.is_file():
        (hardlink := Path(f"hardlink{path.suffix}")).hardlink_to(path)
        aliases.append(hardlink)
    expected_files = read_tree()
    for alias in aliases:
        status, _, message = command(*(part.format(output=alias) for part in template.split()))
        assert (status, "would replace the input" in message) == (2, True), message
    assert read_tree() == expected_files


def test_report_through_a_link_to_a_model_file_is_rejected(command):
    Path("report.html").symlink_to("model/weights.safetensors")
    status, _, message = command("evaluate", "model", "dates.tsv", "--report", "report.html")
    assert (status, "must end in .html" in message) == (2, True)


def test_report_may_replace_an_earlier_report_in_the_model_directory(command):
    Path("model/report.html").write_text("old")
    assert command("evaluate", "model", "dates.tsv", "--report", "model/report.html")[0] == 0
    assert "Evaluation of model" in Path("model/report.html").read_text("utf-8")


def test_python_api_rejects_outputs_that_name_inputs(monkeypatch):
    shutil.copy("words.slv", "model/words.slv")  # the user's own file, which training would replace
    expected_files = read_tree()
    evaluation = seqloom.load("model").evaluate("dates.tsv")
    options = {"out": "model", "overwrite": True}
    with open("text.txt") as redirected_input:
        monkeypatch.setattr("sys.stdin", redirected_input)
        for call in [
            lambda: seqloom.write_report(evaluation, "./dates.html"),
            lambda: seqloom.export("trigger", "trigger/detector.onnx", overwrite=True),
            lambda: seqloom.train("translate", "dates.tsv", init="./model", **options),
            lambda: seqloom.train("classify", "dates.tsv", vectors="model/words.slv", **options),
            lambda: seqloom.train_vectors(["a b"], "words.slv", init="words.slv", overwrite=True),
            lambda: seqloom.train_vectors("-", "text.txt", overwrite=True),
        ]:
            with pytest.raises(SeqloomError, match="would replace the input"):
                call()
    assert read_tree() == expected_files
