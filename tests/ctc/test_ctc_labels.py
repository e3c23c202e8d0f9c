"""Check the reading of label files for CTC decoding."""

import json
import random

import numpy as np
import pytest

from seqloom import SeqloomError
from seqloom.ctc import Decoder

LABELS = ["<blk>", "a", "b", " ", "7", "[UNK]", '"', "\u3000", "#"]
SCORES = np.log(np.eye(len(LABELS))[[1, 0, 2, 3, 4, 5, 6, 7, 8]] + 1e-6)  # [frames, labels]
EXPECTED = 'ab 7[UNK]"\u3000#'


@pytest.mark.parametrize("line_format", ["{} {}\n", "{}\t{}\r\n", "{}  {} \n\n"])
@pytest.mark.parametrize("seed", range(12))
def test_token_lists_are_read_in_any_order(tmp_path, line_format, seed):
    tokens = [*LABELS, "#0", "#1"]  # k2 appends disambiguation symbols, which have no column
    lines = [line_format.format(token, index) for index, token in enumerate(tokens)]
    random.Random(seed).shuffle(lines)
    (path := tmp_path / "tokens.txt").write_bytes("".join(lines).encode("utf-8-sig"))
    assert Decoder(path).decode(SCORES).text == EXPECTED


def test_the_command_reads_token_lists_and_json_under_any_name(tmp_path, command):
    np.save(scores_path := tmp_path / "scores.npy", np.eye(3)[[1, 0, 2]])
    for content in ["b 2\n<blk> 0\na 1\n", "[PAD] 0\na 1\nb 2", json.dumps(["", "a", "b"])]:
        (path := tmp_path / "tokens.txt").write_text(content)
        assert command("ctc", "decode", scores_path, "--labels", path) == (0, "ab\n", "")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<blk> 0\na 1\nb 1\n", "line 3, repeats the id 1"),
        ("<blk> 1\na 2\n", "no token for these ids: 0"),
        ("e 51860\nt 36402\n", "no token for these ids: 0, 1"),
        ("<blk> 0\na\n", "line 2, is not a token and its id"),
        ("", "must be a list"),
    ],
)
def test_invalid_token_lists_are_rejected(tmp_path, content, message):
    (path := tmp_path / "tokens.txt").write_text(content)
    with pytest.raises(SeqloomError, match=message):
        Decoder(path)
