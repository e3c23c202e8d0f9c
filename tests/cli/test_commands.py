import json
import subprocess

import pytest
from matplotlib.image import imread

from seqloom.cli.main import app


def test_train_summarizes_the_data_and_the_settings(command, table, tmp_path):
    status, output, messages = command(
        "train", "translate", table, "--out", tmp_path, "--epochs", 1
    )
    assert (status, output) == (0, "")
    for part in ["not as a header", "characters", "symbols", "loss", "validation exact", "left"]:
        assert part in messages


def test_training_and_validation_data_may_be_aligned_files(command, reversals, tmp_path):
    paths = [tmp_path / "words", tmp_path / "phones"]
    for path, column in zip(paths, zip(*reversals[:40], strict=True), strict=True):
        path.write_text("\n".join(column), "utf-8")
    flags = ["--valid", paths[0], "--valid", paths[1], "--out", tmp_path / "model", "--epochs", 1]
    status, _, messages = command("train", "translate", *paths, *flags)
    assert (status, messages.count("Read 40 pairs")) == (0, 2)


def test_predict_prints_a_line_for_each_line(command, model_directory):
    assert command("predict", model_directory, stdin=b"\xef\xbb\xbfabc\r\n\r\ncab") == (
        0,
        "C B A\n\nB A C\n",
        "",
    )
    _, output, _ = command(
        "predict", model_directory, "--nbest", 3, "--with", model_directory, stdin=b"abc\n"
    )
    assert (output.count("\t"), output.count("\n")) == (2, 1)
    assert (
        command("predict", model_directory, "--temperature", 0.01, stdin=b"abc\n")[1] == "C B A\n"
    )


def test_predict_reads_tables(command, model_directory, tmp_path):
    (path := tmp_path / "inputs.csv").write_text("id;word\n1;abc\n2;\n3;cab\n")
    for columns in ("word", "2"):
        assert (
            command("predict", model_directory, path, "--columns", columns)[1] == "C B A\n\nB A C\n"
        )


def test_predict_json_has_scores_and_attention(command, model_directory):
    _, output, _ = command(
        "predict", model_directory, "--attention", "--nbest", 2, stdin=b"abc\n\n"
    )
    record, blank = map(json.loads, output.splitlines())
    best, second = record["nbest"]
    assert (record["input"], record["output"], blank["output"]) == ("abc", "C B A", "")
    assert best["score"] == pytest.approx(sum(best["token_log_probs"]) / 4**0.7)
    assert best["score"] > second["score"]
    assert len(best["attention"]) == len(best["attention"][0]) == 4


def test_evaluate_prints_scores_by_group(command, model_directory, tmp_path):
    (path := tmp_path / "test.tsv").write_text("abcd\tD C B A\tgood\ncab\tA\t[bold]\n")
    figures = json.loads(command("evaluate", model_directory, path, "--json", "--by", 3)[1])
    assert (figures["inputs"], figures["exact"]) == (2, 50)
    assert figures["groups"]["good"]["bleu"] == pytest.approx(100)
    output = command("evaluate", model_directory, path, "--by", 3)[1]
    assert all(part in output for part in ("BLEU", "chrF", "50.00", "symbol error rate", "[bold]"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frobnicate", "frobnicate"),
        ("train translate {table}", "--out"),
        ("train translate --out {new}", "Give the data"),
        ("train paint {table} --out {new}", "The task must be one of"),
        ("train translate missing.tsv --out {new}", "Cannot read missing.tsv"),
        ("train translate {table} --out {table}/model", "Not a directory"),
        ("train translate {table} --out {new} --minutes soon", "soon"),
        ("train translate {table} --out {new} --config {table}", "not valid TOML"),
        ("train translate {table} --out {new} --encoding klingon", "not a known text encoding"),
        ("predict {new}", "no such directory"),
        ("predict {model} abc", "There is no file abc"),
        ("predict {model} {table} --beam 100000", "beam must be"),
        ("predict {model} {table} --threads 0", "threads must be"),
        ("evaluate {model} {table} --by speaker", "no column named 'speaker'"),
    ],
)
def test_a_user_error_gives_a_short_message_and_status_2(
    command, table, model_directory, tmp_path, arguments, cause
):
    names = {"table": table, "model": model_directory, "new": tmp_path / "new"}
    status, output, messages = command(*(word.format(**names) for word in arguments.split()))
    assert (status, output) == (2, "")
    error = messages[messages.index("seqloom: error:") :]
    assert cause in error
    assert len(error.splitlines()) <= 2


@pytest.mark.parametrize("name", ["demo", "train", "predict", "evaluate"])
def test_help_lists_the_flags(command, name):
    status, output, _ = command(name, "--help")
    assert status == 0
    assert "--threads" in output


def test_demo_writes_to_a_new_directory(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("seqloom.cli.demo.STARTED", None)  # the command did not begin with pytest
    (tmp_path / "seqloom-demo").mkdir()
    status, output, _ = command("demo", "--minutes", 0.15)
    assert status == 0
    assert all(part in output for part in ("unseen lines", "seqloom predict seqloom-demo-2"))
    assert imread(tmp_path / "seqloom-demo-2/attention.png").std() > 0


def test_completion_knows_the_commands_and_their_flags():
    script = app.generate_completion(shell="bash")
    typed = (
        'COMP_WORDS=(seqloom listen model --thr); COMP_CWORD=3; _seqloom; echo "${COMPREPLY[@]}"'
    )
    process = subprocess.run(["bash"], input=f"{script}\n{typed}", capture_output=True, text=True)
    assert process.stdout.split() == ["--threshold"]
