"""Splitting raw text into the words that classifiers and taggers read."""

import pytest

from seqloom.data.words import is_unsegmented, split_punctuation, split_words


def test_unsegmented_chinese_is_detected():
    assert is_unsegmented(["质量很好，物流很快，非常满意"])
    assert not is_unsegmented(["质量 很 好 ， 物流 很 快"])


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ("Isn’t it well-made?!", "is n't it well - made ? !"),
        ("is n't it 's", "is n't it 's"),
        ("it's 3.5/10 👍👍", "it 's 3.5 / 10 👍 👍"),
        ("हिंदी, l'été", "हिंदी , l ' été"),
        ("很好ok", "很 好 ok"),
    ],
)
def test_raw_text_is_split_into_words(raw, words):
    assert [word for chunk in raw.split() for word in split_words(chunk, True)] == words.split()


def test_punctuation_is_split_from_tokens():
    assert split_punctuation("(Ana's),") == (["(", "Ana", "'s", ")", ","], 1)
    assert [split_punctuation(token)[0] for token in ("U.S.", ":)", "@x")] == [
        ["U.S."],
        [":)"],
        ["@x"],
    ]
