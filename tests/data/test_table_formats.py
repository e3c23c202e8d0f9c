"""Check that each format's reader returns the rows that were written, or rejects the file."""

import csv
import datetime
import gzip
import html
import io
import json
import warnings
import zipfile
from xml.sax.saxutils import escape

import hypothesis
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt
from hypothesis import settings
from hypothesis import strategies as st

from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.readers import READERS
from seqloom.data.schemas import CLASSIFICATION
from seqloom.data.text import normalize_text

HEADER = ("source", "target")
PAIRS = [("Der Hund schläft.", "The dog sleeps."), ('Sag "ja" & geh.', 'Say "yes", <go>.')]


def write_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def save_workbook(workbook):
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def write_xlsx(rows):
    workbook = openpyxl.Workbook()
    for row_number, row in enumerate(rows, 1):
        for column_number, value in enumerate(row, 1):
            cell = workbook.active.cell(row_number, column_number, value)
            if isinstance(value, str):
                cell.data_type = "s"
    return save_workbook(workbook)


def write_xls(rows, margin=0):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for row_index, row in enumerate(rows, margin):
        for column_index, value in enumerate(row, margin):
            is_date = isinstance(value, datetime.date)
            sheet.write(
                row_index, column_index, value, xlwt.easyxf("", "D MMM" if is_date else None)
            )
    return save_workbook(workbook)


def write_ods(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(cell.format(escape(text)) for text in row)}</table:table-row>"
        for row in rows
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return content.getvalue()


def write_parquet(columns, metadata=None):
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), content := io.BytesIO())
    return content.getvalue()


def write_tmx(rows):
    unit = '<tu><tuv xml:lang="EN"><seg>{1}</seg></tuv><tuv xml:lang="de"><seg>{0}</seg></tuv></tu>'
    body = "\n".join(unit.format(*map(escape, row)) for row in rows)
    return f'<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><header srclang="de"/><body>{body}</body></tmx>'


def write_xliff(rows, unit="trans-unit"):
    body = "\n".join(
        f"<{unit}><source>{escape(source)}</source><target>{escape(target)}</target></{unit}>"
        for source, target in rows
    )
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file>{body}</file></xliff>'


def write_po(rows):
    return "".join(
        f'msgctxt "{index}"\nmsgid {json.dumps(source, ensure_ascii=False)}\n'
        f"msgstr {json.dumps(target, ensure_ascii=False)}\n\n"
        for index, (source, target) in enumerate(rows)
    )


def write_anki(rows):
    notes = [(f"g{index}", "Basic", *map(html.escape, row), "") for index, row in enumerate(rows)]
    directives = "#separator:tab\n#html:true\n#guid column:1\n#notetype column:2\n#tags column:5\n"
    return directives + write_csv(notes, delimiter="\t", lineterminator="\n")


def convert_to_records(rows):
    return [{"target": target, "source": source} for source, target in rows]


def convert_to_columns(rows):
    return dict(zip(HEADER, map(list, zip(*rows, strict=True)), strict=True))


WRITERS = {
    "plain.tsv": lambda rows: "".join(
        f"{normalize_text(a)}\t{normalize_text(b)}\n" for a, b in [HEADER, *rows]
    ),
    "spreadsheet.tsv": lambda rows: write_csv(
        [HEADER, *rows], delimiter="\t", quoting=csv.QUOTE_ALL
    ),
    "commas.csv": lambda rows: write_csv([HEADER, *rows]),
    "semicolons.csv": lambda rows: write_csv([HEADER, *rows], delimiter=";"),
    "records.jsonl": lambda rows: "\n".join(map(json.dumps, convert_to_records(rows))),
    "array.json": lambda rows: json.dumps(convert_to_records(rows), indent=1),
    "lists.json": lambda rows: json.dumps([HEADER, *rows]),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": convert_to_records(rows)}),
    "columns.json": lambda rows: json.dumps(convert_to_columns(rows)),
    "pandas.json": lambda rows: json.dumps(
        {name: dict(enumerate(cells)) for name, cells in convert_to_columns(rows).items()}
    ),
    "book.xlsx": lambda rows: write_xlsx([HEADER, *rows]),
    "book.xls": lambda rows: write_xls([HEADER, *rows]),
    "margin.xls": lambda rows: write_xls([HEADER, *rows], margin=2),
    "book.ods": lambda rows: write_ods([HEADER, *rows]),
    "table.parquet": lambda rows: write_parquet(convert_to_columns(rows)),
    "memory.tmx": write_tmx,
    "utf16.tmx": lambda rows: write_tmx(rows).encode("utf-16"),
    "strings.xliff": write_xliff,
    "version2.xlf": lambda rows: write_xliff(rows, "segment"),
    "messages.po": write_po,
    "anki.txt": write_anki,
}
FRAGMENTS = [*"abé犬\"',;|\\<>&#=[]{} \t\n", "e\u0301", "NA", "null", "1.50", "&amp;", "%s"]
CELLS = (
    st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=5).map("".join).filter(normalize_text)
)
ROWS = st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6)


@pytest.mark.parametrize("name", WRITERS)
def test_ordinary_rows_are_read(read_file, name):
    options = {"quoted": True} if name == "spreadsheet.tsv" else {}
    assert read_file(name, WRITERS[name](PAIRS), **options) == PAIRS


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=40, derandomize=True, deadline=None)
@hypothesis.given(rows=ROWS)
def test_any_rows_are_read_whole_or_rejected(read_file, name, rows):
    try:
        actual = read_file(name, WRITERS[name](rows))
    except SeqloomError as error:
        # Only quoting or the delimiter can be ambiguous, and the message names the flag.
        assert name.endswith("sv") and ("--quoted" in str(error) or "--delimiter" in str(error))  # noqa: PT017, PT018
    else:
        assert actual == [
            (normalize_text(source), normalize_text(target)) for source, target in rows
        ]


@settings(max_examples=40, derandomize=True, deadline=None)
@hypothesis.given(rows=ROWS, chunk_bytes=st.integers(40, 90))
@pytest.mark.parametrize("name", ["array.json", "records.jsonl", "commas.csv", "plain.tsv"])
def test_rows_are_independent_of_chunk_boundaries(read_file, name, rows, chunk_bytes):
    options = {"quoted": name.endswith("csv"), "delimiter": "," if "csv" in name else None}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("seqloom.data.text._CHUNK_BYTES", chunk_bytes)
        actual = read_file(name, WRITERS[name](rows), **options)
    assert actual == [(normalize_text(source), normalize_text(target)) for source, target in rows]


WORDS = st.text("abcéñ'", min_size=4, max_size=9)
PHONES = st.lists(st.sampled_from(["AH0", "K", "ɑ̃", "tʃ", "S", "#"]), min_size=2, max_size=6)


@settings(max_examples=40, derandomize=True, deadline=None)
@hypothesis.given(entries=st.lists(st.tuples(WORDS, PHONES.map(" ".join)), min_size=1, max_size=6))
def test_any_lexicon_is_read_whole(read_file, entries):
    assert read_file("a.dict", "".join(f"{a}  {b}\n" for a, b in entries)) == entries


@settings(max_examples=40, derandomize=True, deadline=None)
@hypothesis.given(
    rows=st.lists(st.tuples(CELLS.map(normalize_text), WORDS), min_size=1, max_size=6)
)
def test_any_fasttext_file_is_read_whole(read_file, rows):
    content = "".join(f"__label__{label} {text}\n" for text, label in rows)
    assert read_file("a.txt", content, CLASSIFICATION) == rows


@pytest.mark.parametrize(
    ("name", "options"), [("a.dict", {}), ("lexicon.txt", {}), ("a.txt", {"delimiter": " "})]
)
def test_lexicon_comments_and_variant_numbers_are_removed(read_file, name, options):
    content = ";;; version 1\nread R IY1 D\nread(2) R EH1 D # past\n#sign 0.5 S AY1 N\n"
    expected = [("read", "R IY1 D"), ("read", "R EH1 D"), ("#sign", "S AY1 N")]
    assert read_file(name, content, **options) == expected


def test_several_fasttext_labels_are_rejected(read_file):
    with pytest.raises(SeqloomError, match="line 2 has several labels"):
        read_file("a.txt", "__label__a one\n__label__a __label__b two\n", CLASSIFICATION)


def test_sentences_are_not_a_lexicon(read_file):
    with pytest.raises(SeqloomError, match="no column 2"):
        read_file("a.txt", "The dog sleeps all day\nNobody answered the phone\n")


def test_anki_markup_and_sounds_are_removed(read_file):
    content = "#separator:Semicolon\n#html:true\n#deck column:1\n#columns:Deck;German;English\n"
    content += 'A;"Tag&nbsp;eins";<b>day</b><br>one[sound:a.mp3]<img src=x>\nA;ja;yes\n'
    assert read_file("a.txt", content) == [("Tag eins", "day one"), ("ja", "yes")]


def test_spreadsheet_escapes_are_decoded_and_error_cells_are_skipped(read_file):
    workbook = openpyxl.Workbook()
    for row in [("ein_x000D_\nHund", "a dog"), ("zwei", "#N/A"), ("#REF!", "three"), PAIRS[0]]:
        workbook.active.append(row)
    with pytest.warns(SeqloomWarning, match="2 pairs blank on one side.*rows 2, 3"):
        assert read_file("a.xlsx", save_workbook(workbook)) == [("ein Hund", "a dog"), PAIRS[0]]


def test_distant_empty_cells_of_a_workbook_are_ignored(read_file):
    workbook = openpyxl.load_workbook(io.BytesIO(write_xlsx(PAIRS)))
    workbook.active["XFD1"].number_format = workbook.active["XFD1048576"].number_format = "0%"
    assert read_file("a.xlsx", save_workbook(workbook)) == PAIRS


def test_xls_integers_have_no_decimals_and_dates_are_rejected(read_file):
    assert read_file("a.xls", write_xls([HEADER, ("twelve", 12)])) == [("twelve", "12")]
    with pytest.raises(SeqloomError, match="row 2: a cell is a date"):
        read_file("a.xls", write_xls([HEADER, ("today", datetime.date(2020, 1, 2))]))


def test_parquet_class_labels_are_read_by_name(read_file):
    features = {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    content = write_parquet({"label": [1, 0], "text": ["fine", "broken"]}, metadata)
    assert read_file("a.parquet", content, CLASSIFICATION) == [("fine", "good"), ("broken", "bad")]


def test_xliff_keeps_placeholders_and_skips_untranslated_units(read_file):
    content = """<xliff><trans-unit>
      <source>Hi <x id="1" equiv-text="{{name}}"/>, <g>see</g> <ph>%d</ph><x id="3"/></source>
      <target>Hoi <x id="1" equiv-text="{{name}}"/></target>
      <alt-trans><source>other</source><target>anders</target></alt-trans></trans-unit>
      <trans-unit><source>Quit</source><target state="needs-translation">Quit</target></trans-unit>
    </xliff>"""
    with pytest.warns(SeqloomWarning, match="line 5"):
        assert read_file("a.xlf", content) == [("Hi {{name}}, see %d{3}", "Hoi {{name}}")]


def test_po_plurals_follow_the_header_and_fuzzy_entries_are_skipped(read_file):
    content = (
        'msgid ""\nmsgstr "Plural-Forms: nplurals=3; plural=n==1 ? 1 : n==2 ? 2 : 0;\\n"\n\n'
        'msgid "%d file"\nmsgid_plural "%d files"\n'
        'msgstr[0] "many"\nmsgstr[1] "one"\nmsgstr[2] "two"\n\n'
        '#, fuzzy\nmsgid "Open"\nmsgstr "wrong"\n\n#~ msgid "Old"\n#~ msgstr "obsolete"\n'
    )
    with pytest.warns(SeqloomWarning, match="1 pair blank on one side"):
        assert read_file("a.po", content) == [("%d file", "one"), ("%d files", "many")]


def test_xml_entities_are_not_expanded(read_file, write_file):
    other_file = write_file("other.txt", "other content")
    for doctype in [
        '[<!ENTITY e "text">]',
        f'[<!ENTITY e SYSTEM "{other_file.as_uri()}">]',
        'SYSTEM "a.dtd"',
    ]:
        content = write_xliff([("@", "b")]).replace("@", "&e;")
        with pytest.raises(SeqloomError, match="entity 'e' is not expanded"):
            read_file("a.xliff", f"<!DOCTYPE xliff {doctype}>{content}")


THIRD_LANGUAGE = '<tuv xml:lang="fr"><seg>x</seg></tuv></tu>'
REFUSALS = {
    "stray-quote.csv": (
        'text,label\n"good,pos\nbad,neg\n6 ft 2",pos\n',
        "line 2: a quotation mark",
    ),
    "spaced-stray-quote.csv": ('a b, pos\n"good, pos\nbad, neg\n2", pos\n', "line 2: a quotation"),
    "line-break.tsv": ('a\tb\n"c\nd"\t"e\nf"\ng\th\n', "--quoted"),
    "last-cell-break.tsv": ('a\t"b\nc"\ng\th\ni\tj\n', "--quoted"),
    "three.tmx": (write_tmx(PAIRS).replace("</tu>", THIRD_LANGUAGE), "de, en, fr.*--columns de,en"),
    "cut.tmx": (write_tmx(PAIRS)[:-9], "not well-formed XML"),
    "deep.xliff": ("<a>" * 1_000, "nested over 100"),
    "deep.json": ("[" * 200_000, "nested too deeply"),
    "deep.jsonl": ('{"a":' * 5_000 + "1" + "}" * 5_000, "nested too deeply"),
    "cut.json": (json.dumps(convert_to_records(PAIRS))[:-1], "line 1: invalid JSON"),
    "mapping.json": ('{"Hund": "dog", "Katze": "cat"}', "keys could be column names or inputs"),
    "splits.json": ('{"train": [{"a": "b"}], "test": [{"a": "b"}]}', "train, test"),
    "broken.po": ('msgid "a"\nmsgtxt "b"\n', "not a valid PO file"),
    "broken.parquet": ("text", "not a readable Parquet"),
    "broken.ods": ("text", "not a readable ods"),
    "a.docx": ("PK", "word processor document, which seqloom does not read"),
    "a.apkg": ("PK", "Anki package"),
    "workbook.csv": (write_xlsx(PAIRS), "zip archive or an office document"),
    "blank.tsv.gz": (gzip.compress(b"\n" * 3_000_000), "2,000,000 empty lines"),
    "line.tsv.gz": (gzip.compress(b"a" * 60_000_000, 1), "line 1, exceeds the limit"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_errors_name_the_cause(read_file, name):
    content, message = REFUSALS[name]
    with pytest.raises(SeqloomError, match=message):
        read_file(name, content)


def test_prose_with_line_breaks_is_one_csv_cell(read_file):
    rows = [("Nice, really\nand cheap, too", "pos"), ("Bad\n\nAvoid", "neg")]
    expected = [("Nice, really and cheap, too", "pos"), ("Bad Avoid", "neg")]
    assert read_file("a.csv", write_csv([("text", "label"), *rows]), CLASSIFICATION) == expected


def test_reading_leaves_the_csv_field_limit_unchanged(read_file):
    limit = csv.field_size_limit()
    with warnings.catch_warnings(action="error"):
        assert read_file("a.csv", f"{'a' * (limit + 1)},b\n") == [("a" * (limit + 1), "b")]
    assert csv.field_size_limit() == limit


def test_every_reader_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs/data.md").read_text("utf-8")
    assert [suffix for suffix in READERS if f"`{suffix}`" not in page] == []
