"""Check the reading of tagged sentences."""

import json
import random

import pytest
from sklearn.metrics import f1_score

from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.options import TableOptions
from seqloom.data.tagged import read_tagged
from seqloom.metrics.labels import compute_macro_f1, score_labels

SENTENCES = ['Zoë Ng saw " # #rain', "Oslo ."]
TAGS = ["B-PER I-PER O O O O", "B-LOC O"]


def format_sentences(row, separator="\n"):
    return separator.join(
        "".join(
            row.format(n=n, token=token, tag=tag) + "\n" for n, (token, tag) in enumerate(pairs, 1)
        )
        for pairs in (
            zip(a.split(), b.split(), strict=True) for a, b in zip(SENTENCES, TAGS, strict=True)
        )
    )


def read_tagged_text(tmp_path, text, name="data.conll", group=None, **options):
    (path := tmp_path / name).write_bytes(text.encode())
    return read_tagged(path, TableOptions(**options), group)


TABS = format_sentences("{token}\t{tag}")
FILES = {
    "tabs": TABS,
    "spaces": format_sentences("{token}  {tag} "),
    "windows": "\ufeff" + TABS.replace("\n", "\r\n").rstrip(),
    "tabs between sentences": format_sentences("{token}\t{tag}\t", "\t\n\n"),
    "decomposed": TABS.replace("ë", "e\u0308"),
    "conll-2003": "-DOCSTART- -X- -X- O\n\n" + format_sentences("{token} NN B-NP {tag}"),
    "a later column": format_sentences("{token}\t{tag}\tnote"),
    "numbered": format_sentences("{n}\t{token}\t{tag}"),
    "comments": "# two words\n#id 3\n" + format_sentences("{token} {tag}", "\n# text = Oslo .\n"),
    "header": "token\ttag\n" + TABS,
    "quoted by a spreadsheet": TABS.replace('"', '""""'),
    "iob1": TABS.replace("B-", "I-"),
    "bioes": TABS.replace("I-PER", "E-PER").replace("B-LOC", "S-LOC"),
    "bmes and underscores": TABS.replace("I-PER", "E_PER").replace("B-PER", "B_PER"),
    "every cell quoted": "\n".join(
        "\t".join('"' + c.replace('"', '""') + '"' for c in line.split())
        for line in TABS.split("\n")
    ),
    "another header": "Word\tNE\n" + TABS,
    "sentence ids": "".join(
        f"{1 + (n > 6)}\t{row}\n" for n, row in enumerate(TABS.split("\n")) if row
    ),
    "a sentence a row": "".join(f"{a}\t{b}\n" for a, b in zip(SENTENCES, TAGS, strict=True)),
}


@pytest.mark.parametrize("name", FILES)
def test_saved_variants_give_the_same_sentences(tmp_path, name):
    pairs = read_tagged_text(tmp_path, FILES[name])
    assert (pairs.sources, pairs.targets) == (SENTENCES, TAGS)


def test_tagged_sentences_are_read_from_other_formats(tmp_path):
    table = format_sentences("{token},{tag}", ",\n").replace('"', '""""')
    rows = [(a.split(), b.split()) for a, b in zip(SENTENCES, TAGS, strict=True)]
    records = "\n".join(json.dumps({"tokens": a, "tags": b}) for a, b in rows)
    files = (
        read_tagged_text(tmp_path, table, "data.csv"),
        read_tagged_text(tmp_path, records, "data.jsonl"),
    )
    for pairs in (*files, read_tagged(rows, TableOptions())):
        assert (pairs.sources, pairs.targets) == (SENTENCES, TAGS)


def test_conllu_gives_parts_of_speech_and_groups(tmp_path):
    rows = ["1-2\tdu\t_\t_", "1\tde\tde\tADP", "2\tle\tle\tDET", "3\t10 000\t10 000\tNUM"]
    text = "# genre = news\n" + "".join(row + "\t_" * 6 + "\n" for row in rows)
    pairs = read_tagged_text(tmp_path, text, "data.conllu", group="genre")
    assert (pairs.sources, pairs.targets) == (["de le 10_000"], ["ADP DET NUM"])
    assert (pairs.groups, pairs.lines) == (["news"], [3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABS.replace("Oslo\tB-LOC", "Oslo"), "line 8, has 1 column"),
        (format_sentences("{token} {tag}").replace("Oslo", "New York"), "line 8, has 3 columns"),
        (TABS.replace(".\tO", ".\t0"), "line 8 has the tag '0'"),
        (format_sentences("{token}\t{tag}\t{tag}"), "--columns 1,2"),
        (format_sentences("{tag}\t{token}"), "--columns 2,1"),
        ("just\nwords\n", "no tags"),
        ("a\tO\n" * 400, "a blank line must follow"),
        ("a b c\tO O\n", "3 tokens but 2 tags"),
        ("# only a comment\n", "no tagged tokens"),
    ],
)
def test_ambiguous_files_are_rejected_with_the_cause(tmp_path, text, message):
    with pytest.raises(SeqloomError, match=message):
        read_tagged_text(tmp_path, text)


def test_tags_that_only_look_like_spans_are_kept(tmp_path):
    pairs = read_tagged_text(tmp_path, "Il\tU\na\tL\n10\u202f000\tO\n")
    assert (pairs.sources, pairs.targets) == (["Il a 10_000"], ["U L O"])
    assert read_tagged_text(tmp_path, "Jo NNP PER\nran VBD O\n").targets == ["PER O"]
    table = "Sentence,Word,POS,Tag\n1,Jo,NNP,B-PER\n,ran,VBD,O\n,off,RP,O\n2,Go,VB,O\n"
    assert read_tagged_text(tmp_path, table, "a.csv", columns="Word,Tag").sources == [
        "Jo ran off",
        "Go",
    ]


def test_a_blank_token_is_reported(tmp_path):
    with pytest.warns(SeqloomWarning, match="line 1"):
        assert read_tagged_text(tmp_path, "\xa0\tO\n" + TABS).sources == SENTENCES


@pytest.mark.parametrize("seed", range(5))
def test_random_tokens_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    alphabet = ["#", "O", "B-X", '"', "1", "é", "-", "_", "=", "犬", "NA"]
    sentences = [
        [
            ("".join(rng.choices(alphabet, k=rng.randint(1, 3))), rng.choice(["O", "B-X"]))
            for _ in range(rng.randint(1, 6))
        ]
        for _ in range(30)
    ]
    gap = rng.choice([" ", "\t"])
    pairs = read_tagged_text(
        tmp_path, "\n".join("".join(f"{a}{gap}{b}\n" for a, b in s) for s in sentences)
    )
    assert [
        list(zip(a.split(), b.split(), strict=True))
        for a, b in zip(pairs.sources, pairs.targets, strict=True)
    ] == sentences


def test_macro_f1_equals_scikit_learns():
    rng = random.Random(0)
    predictions, references = rng.choices("abcd", k=200), rng.choices("abce", [9, 3, 1, 1], k=200)
    expected = 100 * f1_score(references, predictions, average="macro")
    assert compute_macro_f1(score_labels(predictions, references)).score == pytest.approx(expected)


@pytest.mark.parametrize("row_format", ["{token} {tag}", "{n}\t{token}\t{tag}"])
def test_a_file_without_blank_lines_is_split_into_sentences(tmp_path, row_format):
    sentence = [
        ("Ada", "B-PER"),
        ("left", "O"),
        ("St", "B-LOC"),
        (".", "I-LOC"),
        ("Ives", "I-LOC"),
        ("!", "O"),
    ]
    lines = [row_format.format(n=n, token=a, tag=b) for n, (a, b) in enumerate(sentence, 1)]
    with pytest.warns(SeqloomWarning, match="no blank lines.*3 sentences"):
        assert read_tagged_text(tmp_path, "\n".join(3 * lines)).sources == 3 * [
            "Ada left St . Ives !"
        ]
