"""Check the detection of utterance ids, and the pairing of lines by id."""

import random
from pathlib import Path

import jiwer
import pytest
from scoring_samples import generate_systems

import seqloom


@pytest.mark.parametrize("layout", ["{id} {text}", "{id}\t{text}", "{text} ({id})"])
@pytest.mark.parametrize("id_format", ["u{}", "spk_a_{}", "1089-134686-{:04}", "clips/{}.wav"])
def test_utterance_ids_pair_the_lines_and_are_not_scored(score_wer, layout, id_format):
    rng = random.Random(0)
    outputs, _, references = generate_systems(300, seed=1)
    outputs[5] = ""
    output_lines, reference_lines = (
        [layout.format(id=id_format.format(index), text=text) for index, text in enumerate(texts)]
        for texts in (outputs, references)
    )
    rng.shuffle(output_lines)
    status, score, stderr = score_wer([*output_lines, ""], reference_lines)
    assert (status, score) == (0, pytest.approx(100 * jiwer.wer(references, outputs)))
    assert (stderr.count("\n"), "paired by id" in stderr) == (1, True)
    assert score_wer(output_lines, reference_lines, "--ids") == (0, score, "")
    assert seqloom.wer(Path("out.txt"), Path("ref.txt"), ids=True).score == score


def test_ids_count_as_words_only_with_no_ids(score_wer):
    references = ["u1 one two", "u2 three four"]
    assert score_wer(["u1 red green", "u2 blue red"], references)[:2] == (0, 100)
    assert score_wer(["u1", "u2"], references)[:2] == (0, 100)
    assert score_wer(["u1 a b", "u2 c d"], references, "--no-ids")[1] == pytest.approx(400 / 6)
    assert score_wer(["2 c d", "1 a x"], ["1 a b", "2 c d"], "--ids") == (0, 25, "")


@pytest.mark.parametrize(
    ("outputs", "references", "message"),
    [
        ("u1 a|u3 b", "u1 a|u2 b", "out.txt lacks 1 utterance id of ref.txt: 'u2'"),
        ("u1 a|u2 b|u3 c", "u1 a|u2 b", "ref.txt lacks 1 utterance id of out.txt: 'u3'"),
        ("u1 a|u2 b|u3 c|u1 d", "u1 a|u2 b|u3 c", "line 4, repeats the utterance id 'u1'"),
        ("a|b", "u1 a|u2 b", "those of out.txt do not"),
        ("a (u1)|b (u2)|c (u3)|d", "a (u1)|b (u2)|c (u3)", "line 4, does not end with"),
        ("1 a|2 b", "1 a|2 c", "Pass --ids"),
        ("u1 a", "u1 b", "Pass --ids"),
    ],
)
def test_mismatched_ids_are_rejected(score_wer, outputs, references, message):
    status, _, stderr = score_wer(outputs.split("|"), references.split("|"))
    assert (status, message in stderr) == (2, True), stderr


@pytest.mark.parametrize(
    "lines",
    [
        ["ni3 hao3", "zhong1 guo2 ren2"],
        ["AH0 B AW1 T", "EY1 T"],
        ["1999-05-03", "2001-12-24"],
        ["2020-01-03 10:00", "2021-04-05 11:30"],
        ["3 May 1999", "24 December 2001"],
        ["The_DT cat_NN", "A_DT dog_NN"],
        ["B2 is a vitamin", "so is C"],
        ["he left (twice)", "she stayed (once)"],
        ["3 men walk"],
    ],
)
def test_ordinary_lines_have_no_ids(score_wer, lines):
    outputs = [f"{line} {line.split()[-1]}" for line in lines]
    assert score_wer(outputs, lines) == (0, pytest.approx(100 * jiwer.wer(lines, outputs)), "")
