import random
from contextlib import nullcontext

import numpy as np
import pytest

from seqloom.data.batching import PackedSequences, create_shuffled_batches
from seqloom.data.dates import FORMATS, generate_dates
from seqloom.data.options import TableOptions
from seqloom.data.pairs import read_pairs
from seqloom.data.text import normalize_text
from seqloom.data.tokenizer import END, PAD, UNKNOWN, Tokenizer, choose_units, split_characters
from seqloom.tasks.generation.training import choose_tokenization

SPECIAL_WORDS = [
    "<unk>",
    "<s>",
    "</s>",
    "<pad>",
    "NaN",
    "▁",
    "a▁b",
    "⁇",
    "한국어",
    "ｆ",
    "tʰ",
    "é",
    "a\xa0b",
]


@pytest.mark.parametrize("units", ["characters", "symbols", "subwords"])
def test_any_text_round_trips_through_a_saved_tokenizer(units):
    rng = random.Random(0)
    words = SPECIAL_WORDS + ["".join(rng.choices("abcd", k=4)) for _ in range(30)]
    texts = [normalize_text(" ".join(rng.choices(words, k=rng.randint(1, 8)))) for _ in range(300)]
    tokenizer = Tokenizer.from_texts(texts, [units], 80)
    encoded = [tokenizer.add_symbols(tokenizer.split(text)) for text in texts]
    packed = PackedSequences.from_lists(encoded)
    tokenizer.sort_by_frequency(packed.ids)
    assert (np.diff(np.bincount(packed.ids)[END + 1 :]) <= 0).all()
    encoded = [ids[:-1].tolist() for ids in np.split(packed.ids, packed.starts[1:])]
    files = tokenizer.to_files("side")
    reloaded = Tokenizer.from_files("side", lambda name: nullcontext(files[name]))
    for text, ids in zip(texts, encoded, strict=True):
        assert min(ids) > END
        assert reloaded.encode(reloaded.split(text)) == ids
        assert reloaded.join(reloaded.decode(ids, iter(()))) == text
    assert reloaded.encode(reloaded.split("Ж"))[-1] == UNKNOWN


def test_only_hangul_is_decomposed():
    assert split_characters("é한") == ["é", "\u1112", "\u1161", "\u11ab"]


def test_units_are_chosen_from_the_text():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghij", k=rng.randint(2, 8))) for _ in range(2_000)]
    assert choose_units(words) == "characters"
    assert choose_units([" ".join(word.upper()) for word in words]) == "symbols"
    assert choose_units([" ".join(rng.choices(words, k=9)) for _ in words]) == "subwords"
    assert (
        choose_units([rng.choice(["N;SG", "V;PST;3"]) for _ in words], may_be_tags=True) == "tags"
    )
    assert choose_units(words, may_be_tags=True) == "characters"
    for column in zip(*generate_dates(2_000, seed=0), strict=True):
        assert choose_units(column) == "characters"


@pytest.mark.parametrize(
    ("files", "columns", "expected"),
    [
        (["g2p/kor_dev.tsv"], None, ("characters", "symbols")),
        (["cmudict/dev.tsv"], None, ("characters", "symbols")),
        (["inflection/finnish-dev.tsv"], "1+3,2", ("characters+tags", "characters")),
        (["multi30k/val.de.gz", "multi30k/val.en.gz"], None, ("subwords", "subwords")),
        (
            ["mt_outputs/en-zh/src.en.gz", "mt_outputs/en-zh/ref.A.zh.gz"],
            None,
            ("subwords", "subwords"),
        ),
    ],
)
def test_real_data_get_the_expected_units(real_data, files, columns, expected):
    units = choose_tokenization(
        read_pairs([real_data / name for name in files], TableOptions(columns=columns))
    )
    assert (units["source_units"], units["target_units"]) == expected


def test_sequences_are_terminated_and_padded():
    padded = PackedSequences.from_lists([[7], [], [8, 9]]).pad_rows(np.array([2, 1]))
    assert padded.tolist() == [[8, 9, END], [END, PAD, PAD]]


def test_each_epoch_covers_every_row_once_with_a_constant_batch_count():
    sources, targets = np.random.default_rng(0).integers(1, 60, (2, 500))
    epochs = [
        create_shuffled_batches(sources, targets, 100, np.random.default_rng(e)) for e in range(5)
    ]
    assert len(set(map(len, epochs))) == 1
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(500))
        assert all(targets[rows].sum() <= 100 for rows in batches)


def test_generated_dates_are_distinct_and_varied():
    pairs = generate_dates(500, seed=0)
    assert len(dict(pairs)) == 500
    assert len(set(FORMATS)) >= 11
    assert {target.count(" and ") for _, target in pairs} == {0, 1, 2}
