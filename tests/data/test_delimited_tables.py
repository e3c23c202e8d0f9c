import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
import unicodedata
from compression import zstd

import openpyxl
import pytest

from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.options import TableOptions
from seqloom.data.pairs import read_pairs, split_validation

CLEAN = [("un café, noir", "a coffee, black"), ('il dit "oui"', '"yes"; he says'), ("NA", "null")]
TSV = "".join(f"{source}\t{target}\n" for source, target in CLEAN)


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read_rows(tmp_path):
    def read_file(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list_pairs(read_pairs(path, TableOptions(**options)))

    return read_file


def list_pairs(pairs):
    return list(zip(pairs.sources, pairs.targets, strict=True))


SAME_AS_CLEAN = {
    "clean.tsv": TSV,
    "bom.tsv": "\ufeff" + TSV,
    "crlf.txt": TSV.replace("\n", "\r\n"),
    "cr.tsv": TSV.replace("\n", "\r"),
    "cr-and-final-crlf.tsv": TSV.replace("\n", "\r") + "\n",
    "cr.csv": format_csv(CLEAN, lineterminator="\r"),
    "a.tsv.zst": zstd.compress(TSV.encode()),
    "unended.tsv": TSV.rstrip(),
    "decomposed.tsv": unicodedata.normalize("NFD", TSV),
    "padded.tsv": TSV.replace("\t", " \t ").replace("\n", "\t\n\t\t\n"),
    "pasted.tsv": TSV.replace(" ", "\xa0"),
    "header.tsv": "French\tEnglish\n" + TSV,
    "a.tsv.gz": gzip.compress(TSV.encode()),
    "a.tsv.bz2": bz2.compress(TSV.encode()),
    "A.CSV.XZ": lzma.compress(format_csv(CLEAN).encode()),
    "commas.csv": format_csv(CLEAN),
    "semicolons.csv": format_csv(CLEAN, delimiter=";"),
    "declared.csv": "sep=;\r\n" + format_csv(CLEAN, delimiter=";"),
    "newlines.csv": format_csv([(s.replace(" ", "\n"), t) for s, t in CLEAN]),
    "titled.csv": format_csv([["My list", ""], [], ["source", "target"], *CLEAN, ["", ""]]),
    "extra.csv": format_csv([(*pair, "note") for pair in CLEAN]),
    "margin.csv": format_csv([("", *pair) for pair in CLEAN]),
    "lists.jsonl": "\n".join(map(json.dumps, CLEAN)),
    "objects.jsonl": "\n".join(
        json.dumps({"b": t, "a": s} if row else {"a": s, "b": t})
        for row, (s, t) in enumerate(CLEAN)
    ),
    "nested.jsonl": "\n".join(json.dumps({"translation": {"fr": s, "en": t}}) for s, t in CLEAN),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_saved_variants_give_the_same_pairs(read_rows, name):
    assert read_rows(name, SAME_AS_CLEAN[name]) == CLEAN


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_module_output_round_trips(read_rows, delimiter):
    rng = random.Random(delimiter)

    def cell():
        return "x" + "".join(rng.choices("ab,;\"'\\|é", k=rng.randint(0, 5))) + "1"

    for _ in range(30):
        rows = [(cell(), cell()) for _ in range(12)]
        assert read_rows("a.csv", format_csv(rows, delimiter=delimiter), header=False) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", TSV.encode() + "é\tb".encode("cp1252"), r"a\.tsv, line 4.*--encoding"),
        ("a.tsv", TSV.encode("utf-16"), "line 1.*--encoding"),
        ("a.tsv", "a\tb\n".encode("utf-16-le"), "NUL.*--encoding"),
        ("a.tsv", "", "no pairs"),
        ("a.txt", "a,b\nc,d\n", "no column 2.*--delimiter"),
        ("a.csv", "a,b;c\nd,e;f\n", "commas or by semicolons"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "line 2.*not closed"),
        ("a.csv", "a,b\nc,d\nwell, yes,oui\n", "line 3: more cells"),
        ("a.csv", "well, yes,oui\na,b\nc,d\n", "line 1: more cells"),
        ("a.csv", "My list,May 2024\nfrench,english\nchat,cat\n", "line 2, may be a header"),
        ("a.tsv", "Hi\tSalut\n" + "it is so good\til est si bon\n" * 6, "line 1, may be a header"),
        ("a.tsv", format_csv(CLEAN, delimiter="\t"), "--quoted"),
        ("a.jsonl", '{"a": "chat", "b": ["cat", "kitty"]}', "line 1 holds a list"),
        ("a.jsonl", r'["a", "cut \ud83d"]', "half of a character"),
        ("a.jsonl", '["a", "b"]\n["c",\n', "line 2"),
        ("a.tsv.gz", gzip.compress(TSV.encode())[:-9], "Cannot read"),
        ("a.xlsx", TSV, "not a readable xlsx"),
    ],
)
def test_errors_name_the_cause(read_rows, name, content, message):
    with pytest.raises(SeqloomError, match=message):
        read_rows(name, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_explicit_encoding_is_used(read_rows, encoding):
    assert read_rows("a.tsv", TSV.encode(encoding), encoding=encoding) == CLEAN


def test_utf16_needs_no_byte_order_mark(read_rows):
    assert read_rows("a.tsv", TSV.encode("utf-16-le"), encoding="utf-16") == CLEAN


def test_quotation_marks_in_a_tsv_are_text_by_default(read_rows):
    assert read_rows("a.tsv", '"a"\tb\n"c\td\ne"\tf\n') == [('"a"', "b"), ('"c', "d"), ('e"', "f")]
    assert read_rows("a.tsv", format_csv(CLEAN, delimiter="\t"), quoted=True) == CLEAN
    assert read_rows("a.tsv", '"a"\t"b ""c"""\n', quoted=False) == [('"a"', '"b ""c"""')]


def test_normalisation_preserves_ipa_and_full_width_forms(read_rows):
    assert read_rows("a.tsv", "ｆｕｌｌ１ ﬁ\ttʰ ɡ ⁿ ɑ̃\n") == [("ｆｕｌｌ１ ﬁ", "tʰ ɡ ⁿ ɑ̃")]


def test_a_workbook_is_read_or_rejected_with_its_cause(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in [["Title"], [], ["input", "output"], *CLEAN, [12, datetime.date(2020, 1, 31)]]:
        workbook.active.append(row)
    workbook.active["C4"], workbook.active["C4"].number_format = 0.5, "0%"
    workbook.create_sheet("empty")
    workbook.save(path)
    assert list_pairs(read_pairs(path, TableOptions())) == [*CLEAN, ("12", "2020-01-31")]
    with pytest.raises(SeqloomError, match="cell C4 is a number or date shown as 0%"):
        read_pairs(path, TableOptions(columns="1,3"))
    workbook["empty"].append(["a", "b"])
    workbook.save(path)
    with pytest.raises(SeqloomError, match="several sheets"):
        read_pairs(path, TableOptions())


def test_columns_are_selected_by_number_or_name_and_joined(read_rows):
    text = "Lemma\tForm\tTags\ngo\twent\tV;PST\n"
    assert read_rows("a.tsv", text, columns="2,1") == [("went", "go")]
    assert read_rows("a.tsv", text, columns="lemma+tags,form") == [("go\tV;PST", "went")]
    assert read_rows("a.tsv", text, header=False)[0] == ("Lemma", "Form")
    with pytest.raises(SeqloomError, match="Its columns are Lemma, Form, Tags"):
        read_rows("a.tsv", text, columns="lemma,gloss")


def test_an_unusual_header_is_detected_from_the_data_rows(read_rows):
    rows = "".join(f"word{'s' * n}\tw ɜː d{' z' * n}\n" for n in range(1, 9))
    assert len(read_rows("a.tsv", "word\tLautschrift\n" + rows)) == 8
    assert len(read_rows("a.tsv", "a\tə\n" + rows)) == 9


def test_pairs_with_an_empty_field_are_skipped_and_reported(read_rows):
    with pytest.warns(SeqloomWarning, match=r"2 pairs blank on one side.*lines 2, 4"):
        assert read_rows("a.tsv", "a\tb\nc\t\n\n\td\ne\tf\n") == [("a", "b"), ("e", "f")]


def test_aligned_files_stay_aligned(tmp_path):
    paths = [tmp_path / "a.fr", tmp_path / "a.en"]
    paths[0].write_bytes("a\rb\nc\fd\u2028e\x85f\tg\nh\n".encode())
    paths[1].write_bytes(b"1\r\n2\r\n3")
    assert list_pairs(read_pairs(paths, TableOptions())) == [
        ("a b", "1"),
        ("c d e f g", "2"),
        ("h", "3"),
    ]
    paths[1].write_bytes(b"1\n2\n")
    with pytest.raises(SeqloomError, match=r"3 lines but .* has 2"):
        read_pairs(paths, TableOptions())


def test_two_tables_or_two_columns_are_not_parsed_as_rows(tmp_path):
    (path := tmp_path / "a.tsv").write_text(TSV, "utf-8")
    for data, message in [
        ([path, path], "hold tables"),
        ([[*"abcde"], [*"fghij"]], "zip"),
        ({"a": "b"}, "dict"),
    ]:
        with pytest.raises(SeqloomError, match=message):
            read_pairs(data, TableOptions())


def test_training_columns_are_reused_when_unambiguous(tmp_path):
    (path := tmp_path / "a.tsv").write_text("form\tlemma\ttags\nwent\tgo\tPST\n")
    assert list_pairs(read_pairs(path, TableOptions(), trained_on="lemma,form")) == [("go", "went")]
    assert list_pairs(read_pairs(path, TableOptions(), trained_on="2+3,1")) == [("go\tPST", "went")]
    with pytest.raises(SeqloomError, match="as in --columns 2,1 or --columns 1,2"):
        read_pairs(path, TableOptions(), trained_on="2,1")


def test_python_rows_have_no_header():
    rows = [("source", "target"), ("a", "b c")]
    assert list_pairs(read_pairs(rows, TableOptions())) == [("source", "target"), ("a", "b c")]
    assert list_pairs(read_pairs([{"x": "a", "y": "b"}], TableOptions(columns="y,x"))) == [
        ("b", "a")
    ]


@pytest.mark.parametrize("group", [None, "3"])
def test_no_input_or_group_is_on_both_sides_of_the_split(group):
    rows = [(f"w{row % 120}", str(row), f"speaker{row % 24}") for row in range(360)]
    training, validation = split_validation(read_pairs(rows, TableOptions(), group))
    assert sorted(training.lines + validation.lines) == list(range(1, 361))
    assert 36 <= len(validation) <= 72
    assert not set(training.groups or training.sources) & set(
        validation.groups or validation.sources
    )
