"""Check that speech and caption corpora are read whole or rejected, and never changed."""

import html
import json
import os
import unicodedata
import warnings
from pathlib import Path

import hypothesis
import pympi
import pysubs2
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from praatio import textgrid

from seqloom import SeqloomError, SeqloomWarning
from seqloom.audio.segments import Segment
from seqloom.data.captions import TEST_SPLITS, VALIDATION_SPLITS, read_captions
from seqloom.data.inputs import read_paths
from seqloom.data.manifests import RECORDINGS
from seqloom.data.options import TableOptions
from seqloom.data.speech import read_speech
from seqloom.data.text import normalize_text

WORDS = ["red", "green", "blue"] * 2
CLIP_NAMES = [f"clips/c{index}.wav" for index in range(6)]
SEGMENT_NAMES = [f"long.wav#t={index / 2:g},{(index + 1) / 2:g}" for index in range(6)]
QUICK = settings(max_examples=25, derandomize=True, database=None, deadline=None)
TEXTS = st.lists(
    st.text("ab é\u0301ŋ中7\"'&<>,;=[]-#", min_size=1, max_size=12).filter(normalize_text),
    min_size=1,
    max_size=5,
)


def write_files(directory, contents):
    for name, content in contents.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else "\n".join(content), "utf-8")


def read_rows(path, corpus_directory, reader=read_speech, **options):
    pairs = reader(path, TableOptions(**options))
    return [
        (Path(os.path.relpath(source, corpus_directory)).as_posix(), target)
        for source, target in zip(pairs.sources, pairs.targets, strict=True)
    ]


@pytest.fixture
def corpus_directory(tmp_path):
    write_files(tmp_path, dict.fromkeys([*CLIP_NAMES, "long.wav"], ""))
    return tmp_path


def create_nemo_line(path, text, **times):
    return json.dumps({"audio_filepath": path, **times, "duration": 0.5, "text": text})


@pytest.mark.parametrize(
    ("name", "lines", "expected_names"),
    [
        ("nemo.json", list(map(create_nemo_line, CLIP_NAMES, WORDS, strict=True)), CLIP_NAMES),
        (
            "nemo-segments.json",
            [create_nemo_line("long.wav", word, offset=i / 2) for i, word in enumerate(WORDS)],
            SEGMENT_NAMES,
        ),
        (
            "segments.tsv",
            ["path\ttext\tstart\tend"]
            + [f"long.wav\t{word}\t{i / 2}\t{i / 2 + 0.5}" for i, word in enumerate(WORDS)],
            SEGMENT_NAMES,
        ),
        (
            "common-voice.tsv",
            ["client_id\tpath\tsentence\tup_votes\tlocale"]
            + [f"s{i % 2}f\tc{i}.wav\t{word}\t2\ten" for i, word in enumerate(WORDS)],
            CLIP_NAMES,
        ),
    ],
)
def test_manifests_give_paths_and_segments(corpus_directory, name, lines, expected_names):
    write_files(corpus_directory, {name: lines})
    assert read_rows(corpus_directory / name, corpus_directory) == list(
        zip(expected_names, WORDS, strict=True)
    )
    inputs = read_paths([corpus_directory / name], RECORDINGS, TableOptions())
    assert inputs == [str(corpus_directory / name) for name in expected_names]


def test_rows_with_unusable_times_are_reported(corpus_directory):
    times = ["0\t1", "2\t1", "soon\t1", "1\t", "\t1", "-1\t1", "\t"]
    write_files(
        corpus_directory,
        {"a.tsv": ["path\ttext\tstart\tend", *(f"long.wav\tx\t{t}" for t in times)]},
    )
    with pytest.warns(SeqloomWarning, match="lines 3, 4, 5, 6, 7"):
        assert read_rows(corpus_directory / "a.tsv", corpus_directory) == [
            ("long.wav#t=0,1", "x"),
            ("long.wav", "x"),
        ]


@pytest.mark.parametrize("name", ["kaldi", "kaldi/wav.scp", "kaldi/text"])
def test_kaldi_joins_by_id(corpus_directory, name):
    write_files(
        corpus_directory / "kaldi",
        {
            "wav.scp": [f"u{i} ../{path}" for i, path in enumerate(CLIP_NAMES)],
            "text": [f"u{i} {word}" for i, word in enumerate(WORDS)][::-1],
            "utt2spk": [f"u{i} s{i % 2}" for i in range(6)][::-1],
        },
    )
    assert read_rows(corpus_directory / name, corpus_directory) == list(
        zip(CLIP_NAMES, WORDS, strict=True)
    )
    assert (
        read_speech(corpus_directory / name, TableOptions(), "speaker").groups == ["s0", "s1"] * 3
    )


def test_kaldi_segments_are_read_and_commands_are_not_run(corpus_directory):
    command, directory = (
        f"r2 touch {corpus_directory / 'marker'} |",
        corpus_directory / "data/train",
    )
    segments = ["a r1 0.0 0.5", "b r1 2.5 -1", "c r2 0 1"]
    texts = ["a red", "b green", "c blue"]
    write_files(
        directory, {"wav.scp": ["r1 long.wav", command], "segments": segments, "text": texts}
    )
    with pytest.warns(SeqloomWarning) as caught:
        rows = read_rows(directory, corpus_directory)
    assert rows == [("long.wav#t=0,0.5", "red"), ("long.wav#t=2.5", "green")]
    assert "never run: r2" in str(caught[0].message)
    write_files(directory, {"wav.scp": command})
    with pytest.raises(SeqloomError, match="never runs"):
        read_rows(directory, corpus_directory)
    assert not (corpus_directory / "marker").exists()


def write_keyed_corpus(directory, layout, texts):
    """Return the expected names."""
    keys = [f"19-198-{index}" for index in range(len(texts))]
    lines = [f"{key} {text}" for key, text in zip(keys, texts, strict=True)]
    names = [f"wavs/{key}.wav" for key in keys]
    contents = {
        "kaldi": {"wav.scp": list(map("{} {}".format, keys, names, strict=True)), "text": lines},
        "librispeech": {"wavs/19-198.trans.txt": lines},
        "ljspeech": {"metadata.csv": list(map('{}|"raw|{}'.format, keys, texts, strict=True))},
        "sidecars": {f"wavs/{key}.lab": text for key, text in zip(keys, texts, strict=True)},
    }
    write_files(directory, contents[layout] | dict.fromkeys(names, ""))
    return names


@pytest.mark.parametrize("layout", ["kaldi", "librispeech", "ljspeech", "sidecars"])
@QUICK
@hypothesis.given(TEXTS)
def test_keyed_corpora_round_trip(tmp_path_factory, layout, texts):
    names = write_keyed_corpus(directory := tmp_path_factory.mktemp(layout), layout, texts)
    assert read_rows(directory, directory) == list(
        zip(names, map(normalize_text, texts), strict=True)
    )


@pytest.mark.parametrize("row", ["{0}|{1}|Ann", "{0}|Ann|{1}", "{0}|{1}|", "{0}|{1}!|{1}|checked"])
def test_ljspeech_variants_select_the_text_field(tmp_path, row):
    names = write_keyed_corpus(tmp_path, "ljspeech", WORDS)
    expected = list(zip(names, WORDS, strict=True))
    write_files(tmp_path, {"metadata.csv": [row.format(Path(n).stem, t) for n, t in expected]})
    assert read_rows(tmp_path, tmp_path) == expected


def write_annotations(path, tiers, textgrid_format="long_textgrid"):
    """Write with a peer library. `tiers` maps a name to (start, end, text), in milliseconds."""
    if path.suffix == ".eaf":
        document = pympi.Eaf()
        document.add_linked_file("file:///gone/old.wav", "./old.wav", "audio/x-wav")
        for name, intervals in tiers.items():
            document.add_tier(name)
            for interval in intervals:
                document.add_annotation(name, *interval)
        document.to_file(str(path))
    elif path.suffix == ".TextGrid":
        grid = textgrid.Textgrid()
        for name, intervals in tiers.items():
            entries = [(start / 1e3, end / 1e3, text) for start, end, text in intervals]
            grid.addTier(textgrid.IntervalTier(name, entries, 0, 10_000))
        grid.save(str(path), textgrid_format, includeBlankSpaces=True)
    else:
        subtitles, escape = pysubs2.SSAFile(), html.escape if path.suffix == ".vtt" else str
        (intervals,) = tiers.values()
        subtitles.events = [pysubs2.SSAEvent(s, e, escape(text)) for s, e, text in intervals]
        subtitles.save(str(path))


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid", ".srt", ".vtt"])
@QUICK
@hypothesis.given(TEXTS, st.integers(1, 999_999), st.booleans(), st.sampled_from(["long", "short"]))
def test_annotations_round_trip(tmp_path_factory, suffix, texts, step, from_windows, variant):
    directory = tmp_path_factory.mktemp("annotations")
    intervals = [(2 * i * step, (2 * i + 1) * step, text) for i, text in enumerate(texts)]
    if suffix == ".srt":  # which cannot escape its tags
        intervals = [(start, end, text.replace("<b", "b")) for start, end, text in intervals]
    write_annotations(path := directory / f"a{suffix}", {"A": intervals}, f"{variant}_textgrid")
    if from_windows:
        encoding = "utf-16" if suffix == ".TextGrid" else "utf-8-sig"
        path.write_text(path.read_text("utf-8").strip(), encoding, newline="\r\n")
    (media := directory / "a.wav").touch()
    for data in (path, directory):
        pairs = read_speech(data, TableOptions())
        assert pairs.targets == [normalize_text(text) for *_, text in intervals]
        expected = [(str(media), start / 1e3, end / 1e3) for start, end, _ in intervals]
        assert list(map(Segment.parse_name, pairs.sources)) == expected


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
@pytest.mark.parametrize(
    ("starts", "columns", "expected"),
    [
        ({"ref@A": 0, "tx@A": 0, "ft@A": 0, "tx@B": 1}, None, ["tx@A", "tx@B"]),
        ({"ref@A": 0, "tx@A": 0, "ft@A": 0, "ft@B": 1}, "ft", ["ft@A", "ft@B"]),
        ({"phones": 0, "words": 0}, None, ["words"]),
        ({"words": 0, "Abui": 0, "Free translation": 0}, None, ["Abui"]),
        ({"Mary": 0, "John": 1, "bell": 2}, "Mary+John", ["Mary", "John"]),
        ({"English": 0, "Abui": 0}, None, None),
        ({"text-en": 0, "text-abz": 0}, None, None),
        ({"translation": 0}, None, None),
        ({"tx": 0}, "other", None),
    ],
)
def test_the_transcription_tier_is_selected_or_the_file_is_rejected(
    corpus_directory, suffix, starts, columns, expected
):
    tiers = {name: [(1_000 * start, 1_000 * start + 900, name)] for name, start in starts.items()}
    write_annotations(path := corpus_directory / f"long{suffix}", tiers)
    if expected:
        assert read_speech(path, TableOptions(columns=columns)).targets == expected
    else:
        with pytest.raises(SeqloomError, match=next(iter(starts))):
            read_speech(path, TableOptions(columns=columns))


def test_elan_dependent_tiers_and_media_links_are_resolved(corpus_directory):
    document = pympi.Eaf()
    document.add_linked_file("file:///C:/x/c1.wav", "./clips/c1.wav", "audio/x-wav", 2_000)
    document.add_linguistic_type("child", "Symbolic_Association", False)
    document.add_tier("ref")
    document.add_tier("tx", "child", "ref")
    document.add_annotation("ref", 100, 900, "story.001")
    document.add_ref_annotation("tx", "ref", 500, "red")
    document.to_file(str(corpus_directory / "long.eaf"))
    assert read_rows(corpus_directory / "long.eaf", corpus_directory) == [
        ("clips/c1.wav#t=2.1,2.9", "red")
    ]


@pytest.mark.parametrize("definition", ['"red"', 'SYSTEM "clips/c0.wav"'])
def test_elan_entities_are_not_expanded(corpus_directory, definition):
    write_files(
        corpus_directory,
        {"long.eaf": f"<!DOCTYPE a [<!ENTITY x {definition}>]><a><TIER>&x;</TIER></a>"},
    )
    with pytest.raises(SeqloomError, match="entity"):
        read_rows(corpus_directory / "long.eaf", corpus_directory)


def test_a_truncated_textgrid_is_rejected(corpus_directory):
    write_annotations(
        path := corpus_directory / "long.TextGrid", {"A": [(1, 2, "a")]}, "short_textgrid"
    )
    path.write_text("\n".join(path.read_text().splitlines()[:-4]))
    with pytest.raises(SeqloomError, match="damaged"):
        read_rows(path, corpus_directory)


def test_webvtt_markup_comments_and_identifiers_are_not_text(corpus_directory):
    first = "intro\n00:00.000 --> 00:01.000 align:start\n<v Ann>red &amp;\n<i>blue</i>\n"
    second = "outro\n00:01.000 --> 00:02.000\n<v Bo>a<00:01.200> b<00:01.500> c"
    write_files(corpus_directory, {"long.en.vtt": ["WEBVTT\n", first, "NOTE check this\n", second]})
    pairs = read_speech(corpus_directory / "long.en.vtt", TableOptions(), "speaker")
    assert (pairs.targets, pairs.groups) == (["red & blue", "a b c"], ["Ann", "Bo"])


def test_two_transcripts_of_one_recording_are_rejected(corpus_directory):
    for language in ("en", "fr"):
        write_annotations(corpus_directory / f"long.{language}.srt", {"": [(0, 900, language)]})
    with pytest.raises(SeqloomError, match="both transcribe"):
        read_rows(corpus_directory, corpus_directory)


def test_unusable_files_in_a_directory_are_named(corpus_directory):
    write_files(corpus_directory, {f"clips/c{i}.txt": "red\nblue" for i in range(5)})
    write_files(
        corpus_directory, {"long.eaf": "<broken", "README.txt": "notes", "clips/c4.txt": " "}
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert read_rows(corpus_directory, corpus_directory) == [
            (name, "red blue") for name in CLIP_NAMES[:4]
        ]
    messages = " ".join(str(warning.message) for warning in caught)
    assert all(name in messages for name in ("long.eaf", "c4.wav", "c5.wav"))


@pytest.mark.parametrize(("reader", "suffix"), [(read_speech, ".wav"), (read_captions, ".jpg")])
def test_paths_are_not_normalised(tmp_path, reader, suffix):
    names = [stem + suffix for stem in ("a  b", "a b", unicodedata.normalize("NFD", "é"), "é")]
    write_files(tmp_path, dict.fromkeys(names, "") | {"a.tsv": [f"{n}\tred" for n in names]})
    assert read_rows(tmp_path / "a.tsv", tmp_path, reader) == [(name, "red") for name in names]


def test_flickr30k_results_give_the_comment_column(tmp_path):
    rows = [(f"p{i // 2}.jpg", f"square {word}, plain") for i, word in enumerate(WORDS + WORDS[:2])]
    lines = [f"{name}| {i % 2}| {text}" for i, (name, text) in enumerate(rows)]
    write_files(tmp_path, {"results.csv": ["image_name| comment_number| comment", *lines]})
    assert read_rows(tmp_path / "results.csv", tmp_path, read_captions) == rows


@QUICK
@hypothesis.given(TEXTS)
def test_captions_round_trip(tmp_path_factory, texts):
    directory, images = tmp_path_factory.mktemp("captions"), []
    for index, text in enumerate(texts):
        write_files(directory, {f"p  {index}.jpg": "", f"p  {index}.txt": [text, "", "other"]})
        sentences = [{"raw": text, "tokens": []}, {"raw": "other"}]
        images.append({"filename": f"p  {index}.jpg", "split": "train", "sentences": sentences})
    write_files(directory, {"karpathy.json": json.dumps({"images": images})})
    expected = [
        (f"p  {i}.jpg", t) for i, text in enumerate(texts) for t in (normalize_text(text), "other")
    ]
    for data in (directory, directory / "karpathy.json"):
        assert read_rows(data, directory, read_captions) == expected


def test_karpathy_splits_are_disjoint(tmp_path):
    images = [
        {"filepath": "val2014", "filename": f"{s}.jpg", "split": s, "sentences": [{"raw": s}]}
        for s in ("train", "restval", "val", "test")
    ]
    (path := tmp_path / "dataset_coco.json").write_text(json.dumps({"images": images}))
    assert read_captions(path, TableOptions()).get_relative_sources() == [
        "val2014/train.jpg",
        "val2014/restval.jpg",
    ]
    assert read_captions(path, TableOptions(), splits=VALIDATION_SPLITS).targets == ["val"]
    assert read_captions(path, TableOptions(), splits=TEST_SPLITS).targets == ["test"]
    path.write_text(path.read_text().replace('"restval"', '"trian"'))
    with pytest.raises(SeqloomError, match="trian"):
        read_captions(path, TableOptions())


@pytest.mark.parametrize(
    "content",
    ['{"images":' + "[" * 200_000, '{"images":' + "[" * 900 + "]" * 900 + "}", '{"images": 1}'],
    ids=["unclosed", "nested", "number"],
)
def test_malformed_caption_json_is_rejected(tmp_path, content):
    (path := tmp_path / "a.json").write_text(content)
    with pytest.raises(SeqloomError, match=r"a\.json"):
        read_captions(path, TableOptions())
