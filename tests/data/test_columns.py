"""Check the choice of header and columns."""

import random

import hypothesis
import pytest
from hypothesis import settings
from hypothesis import strategies as st

from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.inputs import open_input, read_input_table
from seqloom.data.options import TableOptions
from seqloom.data.pairs import read_pairs
from seqloom.data.schemas import CAPTIONS, CLASSIFICATION, SPEECH, TRANSLATION

ANIMALS = "dog cat hen cow fox owl bee ant elk ram eel yak".split()
COLUMNS = {
    "english": [f"the {animal} is here" for animal in ANIMALS],
    "other": [f"ko te {animal[::-1]} tenei" for animal in ANIMALS],
    "note": [f"seen near a {animal}" for animal in ANIMALS],
    "label": ["good", "bad", "bad"] * 4,
    "stars": ["1", "5", "3"] * 4,
    "path": [f"clips/{animal}.wav" for animal in ANIMALS],
    "serial": [str(number) for number in range(12)],
    "shuffled": [str(1_000 + number * 5 % 12) for number in range(12)],
    "code": [f"utt_{number:03}" for number in range(12)],
    "hash": [f"{random.Random(number).getrandbits(128):032x}" for number in range(12)],
    "seconds": [f"{1 + number / 7:.2f}" for number in range(12)],
    "empty": [""] * 12,
    "constant": ["en"] * 12,
    "url": [f"https://example.org/{animal}" for animal in ANIMALS],
    "word": ANIMALS,
    "domain": ["news", "web"] * 6,
}


def format_table(layout):
    """Return a CSV table for a layout such as "id=serial text=english", or "serial english"."""
    names, _, keys = zip(*(item.rpartition("=") for item in layout.split()), strict=True)
    rows = list(zip(*map(COLUMNS.get, keys), strict=True))
    return "".join(",".join(row) + "\n" for row in ([names, *rows] if any(names) else rows))


def get_pairs(keys):
    return list(zip(*map(COLUMNS.get, keys.split()), strict=True))


@pytest.mark.parametrize(
    ("schema", "layout", "expected"),
    [
        (TRANSLATION, "english other note", "english other"),
        (TRANSLATION, "target=other source=english", "english other"),
        (TRANSLATION, "=serial source=english target=other", "english other"),
        (TRANSLATION, "id=shuffled Satz=english Sinn=other", "english other"),
        (TRANSLATION, "id=code note=note TargetText=other source_text=english", "english other"),
        (TRANSLATION, "text=english translation=other source=domain", "english other"),
        (TRANSLATION, "french=english english=other source=constant", "english other"),
        (TRANSLATION, "English=english Maori=other", "english other"),
        (TRANSLATION, "0=english 1=other", "english other"),
        (TRANSLATION, "input=seconds output=english", "seconds english"),
        (TRANSLATION, "serial english other", "english other"),
        (TRANSLATION, "hash constant english other", "english other"),
        (TRANSLATION, "serial english code other", None),
        (TRANSLATION, "serial english", None),
        (TRANSLATION, "code english", None),
        (TRANSLATION, "english seconds", None),
        (TRANSLATION, "english constant", None),
        (TRANSLATION, "english seconds other", None),
        (TRANSLATION, "domain english other", None),
        (TRANSLATION, "serial english other note", None),
        (TRANSLATION, "note=note text=english french=other", None),
        (CLASSIFICATION, "label=label text=english", "english label"),
        (CLASSIFICATION, "id=shuffled title=note text=english label=stars", "english stars"),
        (CLASSIFICATION, "text=english label=stars label_text=label", "english stars"),
        (CLASSIFICATION, "review=english sentiment=label rating=stars", "english label"),
        (CLASSIFICATION, "tweet_id=hash airline_sentiment=label text=english", "english label"),
        (CLASSIFICATION, "v1=label v2=english", "english label"),
        (CLASSIFICATION, "stars english", "english stars"),
        (CLASSIFICATION, "serial label english", "english label"),
        (CLASSIFICATION, "english label domain", "english label"),
        (CLASSIFICATION, "label domain english", None),
        (CLASSIFICATION, "sentence1=english sentence2=other label=label", None),
        (CLASSIFICATION, "id=serial review=english sentiment=label rating=stars", "english label"),
        (CLASSIFICATION, "serial label", None),
        (CLASSIFICATION, "id=shuffled label=label", None),
        (TRANSLATION, "french=other english=empty note=note", None),
        (TRANSLATION, "Ziel=other Quelle=english", "english other"),
        (TRANSLATION, "cible=other source=english", "english other"),
        (TRANSLATION, "译文=other 原文=english", "english other"),
        (TRANSLATION, "mot=word traduction=english", "word english"),
        (TRANSLATION, "term=word definition=english", "word english"),
        (TRANSLATION, "en_NZ=english mi_NZ=other", "english other"),
        (TRANSLATION, "=serial Eins=word Zwei=english", "word english"),
        (TRANSLATION, "key=word en=english fr=other", "english other"),
        (TRANSLATION, "word=word english=english french=other", "word english"),
        (TRANSLATION, "url=url summary=note article=english", "english note"),
        (TRANSLATION, "instruction=note input=english output=other", None),
        (CLASSIFICATION, "ClassIndex=stars Title=word Description=english", "word stars"),
        (CLASSIFICATION, "text=english label_id=stars lang=domain", "english stars"),
        (CLASSIFICATION, "text=english label_id=stars label=label", "english label"),
        (CLASSIFICATION, "étiquette=label texte=english", "english label"),
        (CLASSIFICATION, "comment_text=english toxic=label", "english label"),
        (CLASSIFICATION, "word english", None),
        (SPEECH, "audio_filepath=path duration=seconds text=english", "path english"),
        (SPEECH, "client_id=hash path=path sentence=english locale=constant", "path english"),
        (SPEECH, "path english domain", "path english"),
        (SPEECH, "path seconds english", "path english"),
        (SPEECH, "english path", "path english"),
        (SPEECH, "path domain english", None),
        (SPEECH, "path seconds", None),
        (CAPTIONS, "image_name=path comment_number=stars comment=english", "path english"),
    ],
)
def test_columns_are_chosen_by_role_or_the_table_is_rejected(read_file, schema, layout, expected):
    if expected is None:
        with pytest.raises(SeqloomError, match=r"as in --columns \w+,\w+\.$"):
            read_file("a.csv", format_table(layout), schema)
    else:
        assert read_file("a.csv", format_table(layout), schema) == get_pairs(expected)


ROLES = [
    (TRANSLATION, "source=english", "target=other"),
    (CLASSIFICATION, "text=english", "label=label"),
    (SPEECH, "path=path", "transcript=english"),
]
METADATA = ["id=serial", "uuid=hash", "utt=code", "duration=seconds", "lang=constant"]
LAYOUTS = st.tuples(st.sampled_from(ROLES), st.sets(st.sampled_from(METADATA)), st.randoms())


@settings(max_examples=150, derandomize=True, deadline=None)
@hypothesis.given(layout=LAYOUTS)
def test_named_roles_take_precedence_in_any_order(read_file, layout):
    (schema, *roles), metadata, rng = layout
    items = rng.sample([*roles, *sorted(metadata)], 2 + len(metadata))
    expected = get_pairs(" ".join(role.partition("=")[2] for role in roles))
    assert read_file("a.csv", format_table(" ".join(items)), schema) == expected


@settings(max_examples=300, derandomize=True, deadline=None)
@hypothesis.given(layout=LAYOUTS)
def test_without_a_header_metadata_is_never_chosen(read_file, layout):
    (schema, *roles), metadata, rng = layout
    keys = [item.partition("=")[2] for item in roles]
    expected = get_pairs(" ".join(keys))
    for item in sorted(metadata):
        keys.insert(rng.randint(0, len(keys)), item.partition("=")[2])
    try:
        actual = read_file("a.csv", format_table(" ".join(keys)), schema)
    except SeqloomError as error:
        actual = expected if "--columns" in str(error) else error
    assert actual == expected


def test_explicit_columns_may_hold_numbers(read_file):
    assert read_file("a.csv", format_table("serial english"), columns="1,2") == get_pairs(
        "serial english"
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "Hund\tdog\nKatze\tcat\n\nphrase\tsentence\nWort\tword\n",
            ["Hund", "Katze", "", "phrase", "Wort"],
        ),
        ("date\tdate\nchat\tcat\n", ["date", "chat"]),
        ("My words\n\nword\ttranslation\nchat\tcat\n", ["chat"]),
        ("text\nit is late\nwe left\n", ["it is late", "we left"]),
        ("Word\nchat\nchien\n", ["chat", "chien"]),
        ("12\n7\n", ["12", "7"]),
        ("id\ttext\n1\tchat\n2\t\n", ["chat", ""]),
        ("Quelle\tsource\nHund\tdog\n", ["Quelle", "Hund"]),
        ("key\ten\nmenu.open\tOpen\nmenu.quit\tQuit\n", ["Open", "Quit"]),
        ("date\tenglish\n1 May\tfirst of May\n", ["1 May"]),
        ("photo\nchat\nchien\n", None),
        ("photo\tpicture\nchat\tcat\n", None),
        ("chat\tcat\n\nsource\ttarget\nchien\tdog\n", None),
    ],
)
def test_a_row_that_could_be_data_is_never_dropped(write_file, content, expected):
    file = open_input(str(write_file("a.tsv", content)), TableOptions())
    arguments = file, TableOptions(), TRANSLATION, None
    if expected is None:
        with pytest.raises(SeqloomError, match="--header or --no-header"):
            read_input_table(*arguments)
    else:
        assert read_input_table(*arguments).columns == [expected]


def test_an_unknown_header_does_not_become_a_label(read_file):
    with pytest.raises(SeqloomError, match="line 1, may be a header"):
        read_file("a.csv", format_table("Urteil=label Satz=english"), CLASSIFICATION)


@pytest.mark.parametrize("line_suffix", ["", "\t"])
def test_a_row_with_an_extra_tab_is_skipped(read_file, line_suffix):
    rows = ["fine\tgood", "really\tgreat\tgood", "poor\tbad", "dull\tbad"]
    with pytest.warns(SeqloomWarning, match="line 2: more cells"):
        actual = read_file(
            "a.tsv", "".join(f"{row}{line_suffix}\n" for row in rows), CLASSIFICATION
        )
    assert actual == [("fine", "good"), ("poor", "bad"), ("dull", "bad")]


def test_the_header_of_a_concatenated_table_is_skipped(read_file):
    with pytest.warns(SeqloomWarning, match="line 14: the header is repeated"):
        actual = read_file("a.csv", 2 * format_table("source=english target=other"))
    assert actual == 2 * get_pairs("english other")


def test_paths_are_not_normalised_and_times_are_kept(write_file):
    path = write_file(
        "a.tsv", "path\ttext\tstart_time\tend\na  e\u0301.wav\tun  the\u0301\t0.5\t2\n"
    )
    pairs = read_pairs(path, TableOptions(), schema=SPEECH)
    assert (pairs.sources, pairs.targets) == (["a  e\u0301.wav"], ["un thé"])
    assert pairs.extra_columns == {"start": ["0.5"], "end": ["2"]}


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("Satz,Urteil", ["good", "bad"] * 5 + ["rare"]),
        ("Satz,Urteil", ["good", "bad", "bad"]),
        ("What did you think of it?,How would you rate it?", ["good", "bad"] * 6),
    ],
)
def test_a_header_is_not_a_label_among_rare_labels_or_as_a_question(read_file, header, labels):
    rows = map(",".join, zip(COLUMNS["english"], labels, strict=False))
    with pytest.raises(SeqloomError, match="line 1, may be a header"):
        read_file("a.csv", "\n".join([header, *rows]), CLASSIFICATION)


def test_a_language_pair_on_every_row_is_not_a_header(read_file):
    content = "".join(f"English,German,{word},{word[::-1]}s\n" for word in ANIMALS)
    assert read_file("a.csv", content) == [(word, f"{word[::-1]}s") for word in ANIMALS]


def test_references_of_one_input_are_not_taken_as_inputs(write_file):
    path = str(write_file("a.csv", format_table("constant english")))
    with pytest.raises(SeqloomError, match="column 1 holds one constant"):
        read_input_table(open_input(path, TableOptions()), TableOptions(), TRANSLATION, None)


def test_prodigy_accept_reject_annotations_raise(read_file):
    content = "text,label,answer\nwin cash,SPAM,accept\nsee you,SPAM,reject\n"
    with pytest.raises(SeqloomError, match="--columns text,answer"):
        read_file("a.csv", content, CLASSIFICATION)


@pytest.mark.parametrize("name", ["a.html", "a.xml", "a.yaml"])
def test_tab_separated_text_is_read_under_an_unsupported_suffix(read_file, name):
    assert read_file(name, "<b>a</b>\tb\n\nc\td\n") == [("<b>a</b>", "b"), ("c", "d")]
    for content in ["<a>\n\t<b>x</b>\n\t<b>y</b>\n</a>\n", b"\xff\0\t\0"]:
        with pytest.raises(SeqloomError, match="which seqloom does not read"):
            read_file(name, content)
