"""Check that users' text is escaped for terminals and spreadsheets."""

import csv
import json
import logging
import random
import sys
import unicodedata

import pytest

from seqloom import Vectors
from seqloom.progress import escape_controls, show_messages
from seqloom.report.layout import Section

WORD = "a\x1b]0;title\x07\x9b2J\r\u202eb"
ESCAPED_WORD = r"a\x1b]0;title\x07\u009b2J\r\u202eb"


@pytest.fixture
def vector_path(tmp_path):
    Vectors(["cat", WORD], [[1, 0], [1, 1]]).save(path := tmp_path / "words.slv")
    return path


def test_only_control_characters_change_and_json_keeps_its_value():
    rng = random.Random(0)
    alphabet = [*map(chr, range(0x100)), "\u200d", "\u202e", "猫"]
    for text in ("".join(rng.choices(alphabet, k=8)) for _ in range(2_000)):
        escaped = escape_controls(text)
        remaining = set(escaped.replace("\r\n", "")) - {"\t", "\n"}
        assert all(unicodedata.category(character) != "Cc" for character in remaining)
        assert escaped == text or not text.isprintable()
        assert json.loads(escape_controls(json.dumps(text, ensure_ascii=False))) == text


def test_results_are_escaped_in_a_terminal_and_exact_in_a_pipe(command, vector_path, monkeypatch):
    arguments = "vectors", "similar", vector_path, "cat"
    assert command(*arguments)[1] == f"cat\t{WORD}\t0.7071\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command(*arguments)[1] == f"cat\t{ESCAPED_WORD}\t0.7071\n"
    assert json.loads(command(*arguments, "--json")[1])["answers"][0]["word"] == WORD


def test_help_keeps_its_styles_in_a_terminal(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    status, output, _ = command("score", "--help")
    assert (status, "--metric" in output, r"\x1b" in output) == (0, True, False)


def test_errors_progress_and_tables_are_escaped(command, capsys):
    assert f"Cannot read {ESCAPED_WORD}" in command("vectors", "similar", WORD, "cat")[2]
    with show_messages():
        logging.getLogger("seqloom.tasks").info("Output: %s", WORD)
    assert capsys.readouterr().err == f"Output: {ESCAPED_WORD}\n"
    table = Section("", rows=[["\x1b", "1"], ["abcd", "2"]])
    assert str(table) == "  \\x1b  1\n  abcd  2"


def test_projector_words_are_not_formulas(command, tmp_path):
    compute_scores, plain = (
        ["=1+1", "+A1", "-ing", "@SUM(A1)", '"=1"', " =1"],
        ["a=b", "-", "-1.5", "="],
    )
    words = [*compute_scores, *plain, "\x1b[2J"]
    Vectors(words, [[1, index] for index in range(len(words))]).save(path := tmp_path / "a.slv")
    assert command("vectors", "plot", path, "--projector", tmp_path / "board")[0] == 0
    with (tmp_path / "board/metadata.tsv").open(newline="") as file:
        cells = [row["word"] for row in csv.DictReader(file, delimiter="\t")]
    assert cells == [*(f"'{word}" for word in compute_scores), *plain, r"\x1b[2J"]
