import bz2
import gzip
import hashlib
import io
import json
import lzma
import struct
import unicodedata
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from seqloom import SeqloomError, SeqloomWarning, Vectors
from seqloom.vectors import matrices, resolve_output_format
from seqloom.vectors.formats import interchange, text

FIXTURES = Path(__file__).parents[2] / "fixtures"
GENSIM_DIRECTORY = FIXTURES / "gensim"  # from programs/gensim_answers.py
GENSIM = json.loads((GENSIM_DIRECTORY / "answers.json").read_text())
WORDS = ["the", "naïve", "猫", "no\xa0break", "NaN", "1999", "</s>", '"', "a\u2028b"]
VALID_TEXT = b"3 3\ncat 0.5 -1 2e-3\ndog 1.5 0 4\nfish -0.25 8 1\n"
MATRIX = np.array([[0.5, -1, 2e-3], [1.5, 0, 4], [-0.25, 8, 1]], np.float32)


@pytest.fixture
def vectors():
    return Vectors(WORDS, np.load(GENSIM_DIRECTORY / "words.npy"))


@pytest.fixture(params=["plain", "compiled"])
def _select_parser(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(text, "_MIN_KERNEL_BYTES", 0)
        monkeypatch.setattr(text, "_MIN_KERNEL_VALUES", 0)


@pytest.fixture
def load_bytes(tmp_path):
    """Return a function that loads bytes as a file, and returns the vectors and warnings."""

    def load_bytes(content, name="words.vec", **options):
        (path := tmp_path / name).write_bytes(content)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SeqloomWarning)
            return Vectors.load(path, **options), "\n".join(str(item.message) for item in caught)

    return load_bytes


def create_binary(words, header=b"3 3\n", rows=MATRIX):
    return header + b"".join(
        word + b" " + row.tobytes() for word, row in zip(words, rows, strict=True)
    )


def assert_vectors_equal(vectors, words, matrix):
    assert vectors.words == list(words)
    assert vectors.matrix.tobytes() == np.asarray(matrix, np.float32).tobytes()


def hash_vectors(vectors):
    return hashlib.sha256("\n".join(vectors.words).encode() + vectors.matrix.tobytes()).hexdigest()


@pytest.mark.usefixtures("_select_parser")
@pytest.mark.parametrize("suffix", ["vec", "bin", "txt", "vec.gz", "bin.bz2", "txt.xz"])
def test_formats_round_trip_with_gensim(vectors, tmp_path, suffix):
    vectors.save(saved_path := tmp_path / f"words.{suffix}")
    for path in (saved_path, GENSIM_DIRECTORY / saved_path.name):
        assert_vectors_equal(Vectors.load(path), WORDS, vectors.matrix)
        assert_vectors_equal(Vectors.load(path, limit=2), WORDS[:2], vectors.matrix[:2])
    open_file = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}.get(saved_path.suffix, open)
    with open_file(saved_path, "rb") as file:
        assert hashlib.sha256(file.read()).hexdigest() == GENSIM["readable_files"][suffix]


@pytest.mark.parametrize("name", ["phrases-text.xz", "phrases-binary.xz"])
def test_load_reads_gensim_words_with_spaces(monkeypatch, name):
    monkeypatch.setattr(interchange, "CHUNK_BYTES", 1_000)
    with pytest.warns(SeqloomWarning, match="contain spaces"):
        assert hash_vectors(Vectors.load(GENSIM_DIRECTORY / name)) == GENSIM["phrases"]


def test_real_files_match_gensim(real_data):
    directory = real_data / "vectors/formats"
    for name, expected_hash in GENSIM["real_files"].items():
        assert hash_vectors(Vectors.load(directory / name)) == expected_hash
    with pytest.raises(SeqloomError, match="is a fastText model"):
        Vectors.load(directory / "crime-and-punishment.fasttext.bin")


@pytest.mark.usefixtures("_select_parser")
def test_text_format_round_trips_float32_exactly(tmp_path):
    numbers = np.random.default_rng(1).integers(0, 2**32, 40_000, np.uint32).view(np.float32)
    edge_cases = [0.0, -0.0, 1e-45, 1, 0.1, 99999.99, 1e5, 9.9999997e-5, 1e-4, 0.99999994, 1e17]
    numbers = np.concatenate([np.float32(edge_cases), numbers[np.abs(numbers) < 1e18]])
    matrix = numbers[:20_000].reshape(-1, 10)
    original = Vectors([f"w{row}" for row in range(len(matrix))], matrix)
    original.save(path := tmp_path / "all.vec")
    assert_vectors_equal(Vectors.load(path), original.words, matrix)
    assert_vectors_equal(
        original, original.words, np.loadtxt(path, skiprows=1, usecols=range(1, 11))
    )


@pytest.mark.usefixtures("_select_parser")
@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + VALID_TEXT,
        VALID_TEXT.replace(b"\n", b"\r\n"),
        VALID_TEXT.replace(b"\n", b" \n\n"),
        VALID_TEXT.replace(b"\n", b"\n  "),
        VALID_TEXT.replace(b" ", b"\t"),
        VALID_TEXT.replace(b"0.5 -1 2e-3", b"+.5  -1. 0.20000000000000000000000001E-02"),
        VALID_TEXT.rstrip(),
        VALID_TEXT[4:],
    ],
)
def test_load_accepts_bom_crlf_and_whitespace_variants(load_bytes, content):
    for name in ("words.vec", "words.bin"):
        vectors, messages = load_bytes(content, name)
        assert_vectors_equal(vectors, ["cat", "dog", "fish"], MATRIX)
        assert not messages


@pytest.mark.usefixtures("_select_parser")
@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        (VALID_TEXT.replace(b"3 3", b"2 3"), "cat|dog|fish", "declares 2 rows, but the file has 3"),
        (
            VALID_TEXT.replace(b"3 3", b"9000000000 3"),
            "cat|dog|fish",
            "declares 9,000,000,000 rows",
        ),
        (VALID_TEXT.replace(b"3 3", b"3 2"), "cat|dog|fish", "2 dimensions, but the rows have 3"),
        (VALID_TEXT[4:].replace(b"cat", b"route 66"), "route 66|dog|fish", "spaces: 'route 66'"),
        (VALID_TEXT.replace(b"dog", b". . ."), "cat|. . .|fish", "spaces: '. . .'"),
        (VALID_TEXT + b"cat 1 1 1\n", "cat|dog|fish", "line 5 ('cat'): a duplicate word"),
        (
            VALID_TEXT + b"\xe7\x8c 1 1 1\n",
            "cat|dog|fish",
            "line 5: a word truncated mid-character",
        ),
        (
            VALID_TEXT + b"\nbad 1 nan 1\ncut 1 2",
            "cat|dog|fish",
            "lines 6, 7: not a word and 3 finite",
        ),
        (VALID_TEXT + b"a 1 1-1\nb 1 1 1e99\n", "cat|dog|fish", "lines 5, 6: not a word"),
        (create_binary([b"cat", b"dog", b"fish"], b"2 3\n"), "cat|dog|fish", "declares 2 rows"),
        (
            create_binary([b"cat", b"dog", b"fish"]) + b"cut 12",
            "cat|dog|fish",
            "row 4: the file ends",
        ),
        (
            create_binary([b"cat", b"dog", b"\xe7\x8c"]),
            "cat|dog",
            "row 3: a word truncated mid-character",
        ),
    ],
)
def test_load_keeps_valid_rows_and_warns_about_invalid_rows(load_bytes, content, words, message):
    vectors, messages = load_bytes(content)
    assert_vectors_equal(vectors, words.split("|"), MATRIX[: len(vectors)])
    assert message in messages


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a file of word vectors"),
        (b"0 300\n", "contains no vectors"),
        (b"Some prose,\nand no numbers.\n", "not a file of word vectors"),
        (b"Prose from 1999\nwith few\nnumbers.\n", "most lines"),
        (b"cat 0,5 1,5\n", "decimal points"),
        (VALID_TEXT.replace(b"dog", b"na\xefve"), "line 3, is not utf-8 text.*--encoding"),
        (VALID_TEXT.decode().encode("utf-16"), "line 1, is not utf-8 text.*--encoding"),
        (VALID_TEXT.replace(b"\n", b"\r"), "carriage returns"),
        (b"\x80\x04\x95", "pickle"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model"),
        (gzip.compress(VALID_TEXT), "suffix .gz"),
        (create_binary([b"cat", b"dog", b"fish"], b"3 2\n"), "do not have 2 numbers"),
        pytest.param(b"x" * (9 << 20), "a line of over", id="endless"),
    ],
)
def test_load_rejects_non_vector_files(load_bytes, content, message):
    with pytest.raises(SeqloomError, match=message):
        load_bytes(content)


def test_load_decodes_encodings_and_rejects_truncated_gzip(load_bytes):
    for encoding in ("cp1252", "utf-16"):
        content = VALID_TEXT.decode().replace("dog", "naïve").encode(encoding)
        assert_vectors_equal(
            load_bytes(content, encoding=encoding)[0], ["cat", "naïve", "fish"], MATRIX
        )
    with pytest.raises(SeqloomError, match="not a known text encoding"):
        load_bytes(VALID_TEXT, encoding="klingon")
    with pytest.raises(SeqloomError, match="Cannot read"):
        load_bytes(gzip.compress(VALID_TEXT)[:-9], "cut.vec.gz")


@pytest.mark.parametrize("suffix", ["vec", "bin"])
def test_files_larger_than_memory_are_streamed(tmp_path, monkeypatch, suffix):
    original = Vectors(map(str, range(500)), np.random.default_rng(2).normal(size=(500, 5)))
    original.save(path := tmp_path / f"large.{suffix}")
    monkeypatch.setattr(interchange, "CHUNK_BYTES", 333)
    monkeypatch.setattr(matrices, "_MAX_MEMORY_BYTES", 1_000)
    assert_vectors_equal(Vectors.load(path), original.words, original.matrix)


@pytest.mark.parametrize("word", ["two words", "tab\t", "line\nbreak", "", "\udc80"])
def test_save_rejects_or_skips_unwritable_words(tmp_path, word):
    vectors = Vectors(["cat", word, "fish"], MATRIX)
    for name in ("a.vec", "a.bin", "a.txt"):
        with pytest.raises(SeqloomError, match="cannot store 1 word"):
            vectors.save(tmp_path / name)
    assert not list(tmp_path.iterdir())
    with pytest.warns(SeqloomWarning, match="omitted"):
        vectors.save(tmp_path / "a.bin", skip_unwritable=True)
    assert_vectors_equal(Vectors.load(tmp_path / "a.bin"), ["cat", "fish"], MATRIX[::2])
    vectors.save(tmp_path / "a.slv")
    assert_vectors_equal(Vectors.load(tmp_path / "a.slv"), vectors.words, MATRIX)


@pytest.mark.parametrize("name", ["words", "words.model", "words.v1.2"])
def test_unknown_suffix_selects_native_format(vectors, tmp_path, name):
    vectors.save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x89SEQLOOM")
    assert Vectors.load(tmp_path / name).words == WORDS


def test_output_format_follows_suffix_and_rejects_invalid_paths(tmp_path):
    assert resolve_output_format(tmp_path / "a.BIN.gz") == "binary"
    assert resolve_output_format(tmp_path / "a.txt", "text") == "text"
    for name, message in [
        ("a.csv", ".slv"),
        ("a.slv.gz", "mapped"),
        ("no/a.vec", "no directory"),
    ]:
        with pytest.raises(SeqloomError, match=message):
            resolve_output_format(tmp_path / name)


def test_load_reads_native_format_1():
    vectors = Vectors.load(FIXTURES / "vectors-1.slv", verify=True)
    assert_vectors_equal(vectors, ["cat", "naïve", "two words"], MATRIX)
    assert vectors.rows(["two words", "dog", "naïve"]).tolist() == [2, -1, 1]
    assert vectors.counts.tolist() == [30, 20, 10]
    assert np.array_equal(vectors.extras["context"], -MATRIX)
    assert vectors.metadata == {"note": "fixture"}
    assert vectors.similar("cat", 1)[0].word == "naïve"


def test_native_lookup_handles_hash_collisions_normalisation_and_limit(load_bytes):
    # The first two have the same CRC-32.
    words = ["plumless", "buckeroo", unicodedata.normalize("NFD", "café")]
    extras = {"scalar": np.float64(2), "none": np.zeros((0, 3), bool), "turned": MATRIX.T}
    Vectors(words, MATRIX, extras=extras).write_native(file := io.BytesIO())
    vectors = load_bytes(file.getvalue(), "any-name")[0]
    assert vectors.rows(["buckeroo", "plumless", "café", "Café"]).tolist() == [1, 0, 2, -1]
    assert vectors.rows(["CAFÉ"], any_case=True).tolist() == [2]
    assert all(np.array_equal(vectors.extras[name], extras[name]) for name in extras)
    first = load_bytes(file.getvalue(), limit=1)[0]
    assert (first.words, "buckeroo" in first, first.extras) == (["plumless"], False, {})


def test_mapped_vectors_can_overwrite_their_file(vectors, tmp_path):
    vectors.save(path := tmp_path / "a.slv")
    (mapped := Vectors.load(path, limit=3)).save(path)
    for table in (mapped, Vectors.load(path)):
        assert_vectors_equal(table, WORDS[:3], vectors.matrix[:3])


def test_load_rejects_corrupt_and_newer_native_files(vectors, load_bytes):
    vectors.write_native(file := io.BytesIO())
    content_bytes = file.getvalue()
    with pytest.raises(SeqloomError, match=r"format 2.*Upgrade"):
        load_bytes(content_bytes[:8] + struct.pack("<I", 2) + content_bytes[12:])
    for end in range(8, len(content_bytes), 37):
        with pytest.raises(SeqloomError, match="damaged"):
            load_bytes(content_bytes[:end])
    for offset in range(12, len(content_bytes), 5):
        try:
            loaded = load_bytes(
                content_bytes[:offset]
                + bytes([content_bytes[offset] ^ 1])
                + content_bytes[offset + 1 :]
            )[0]
        except SeqloomError:
            continue
        assert_vectors_equal(loaded, WORDS, vectors.matrix)  # only padding was hit


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b", "a"], MATRIX), "duplicates: 'a'"),
        ((["a"], MATRIX), r"1 word and a matrix of shape \(3, 3\)"),
        (("abc", MATRIX), "list of words"),
        ((["a"], [[np.nan]]), "no finite norm: 'a'"),
        ((["a"], [[1]], [1, 2]), "2 counts"),
        ((["a"], [[1]], None, {"x": [object()]}), "numeric arrays"),
    ],
)
def test_constructor_rejects_invalid_arguments(arguments, message):
    with pytest.raises(SeqloomError, match=message):
        Vectors(*arguments)


def create_zip(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member_content in members.items():
            archive.writestr(name, member_content)
    return content.getvalue()


@pytest.mark.parametrize(
    "content", [VALID_TEXT, VALID_TEXT[4:], create_binary([b"cat", b"dog", b"fish"])]
)
def test_load_selects_only_vector_member_of_zip(load_bytes, content):
    other_members = {"README": b"", "meta.json": b"{}", "__MACOSX/._model": b"\0", "data/": b""}
    vectors, messages = load_bytes(
        create_zip(other_members | {"data/model": content}), "glove.6B.ZIP"
    )
    assert_vectors_equal(vectors, ["cat", "dog", "fish"], MATRIX)
    assert not messages


def test_load_selects_zip_member_by_path(tmp_path, command):
    (path := tmp_path / "glove.zip").write_bytes(
        create_zip({"3d.txt": VALID_TEXT, "small/2d.txt": b"a 1 0\nb 1 1\n"})
    )
    status, _, messages = command("vectors", "similar", path, "a")
    assert status == 2
    assert f"Choose among 3d.txt, small/2d.txt, as in {path / '3d.txt'}" in messages
    assert command("vectors", "similar", path / "small/2d.txt", "a") == (0, "a\tb\t0.7071\n", "")
    assert_vectors_equal(Vectors.load(path / "3d.txt", limit=2), ["cat", "dog"], MATRIX[:2])
    with pytest.raises(SeqloomError, match=r"has no file 4d\.txt"):
        Vectors.load(path / "4d.txt")


def test_load_streams_zip_and_rejects_corrupt_archives(load_bytes, monkeypatch, vectors):
    monkeypatch.setattr(interchange, "CHUNK_BYTES", 100)
    rows = b"".join(b"w%d 1 2 %d\n" % (index, index) for index in range(20_000))
    content_bytes = create_zip({"a.txt": rows})
    damaged = content_bytes[:-500] + bytes(100) + content_bytes[-400:]
    assert load_bytes(damaged, "a.zip", limit=2)[0].words == ["w0", "w1"]  # the end is never read
    vectors.write_native(native_file := io.BytesIO())
    for content, message in [
        (damaged, "Cannot read"),
        (content_bytes[:-30], "Cannot read"),
        (create_zip({"README.txt": b""}), "contains no vector file"),
        (create_zip({"a.slv": native_file.getvalue()}), "Unpack it first"),
    ]:
        with pytest.raises(SeqloomError, match=message):
            load_bytes(content, "a.zip")


def test_load_aborts_after_too_many_invalid_rows(load_bytes):
    with pytest.raises(SeqloomError, match="almost every line is invalid"):
        load_bytes(create_zip({"a.txt": VALID_TEXT + b"x\n" * 1_000_000}), "a.zip")


def replace_header(content, header):
    """Return the native file with another JSON header, under a valid checksum."""
    (length,) = struct.unpack_from("<Q", content, 16)
    prefix = content[:12] + struct.pack("<IQ", zlib.crc32(header), len(header))
    return prefix + header + content[24 + length :]


def test_load_rejects_native_header_with_missing_key_or_wrong_type(vectors, load_bytes):
    vectors.write_native(file := io.BytesIO())
    content = file.getvalue()
    header = json.loads(content[24 : 24 + struct.unpack_from("<Q", content, 16)[0]])
    invalid_headers = [b"[]", b"{", b"\xff", b"[" * 200_000]
    for record in [header, header["arrays"], *header["arrays"].values()]:
        for key, original in list(record.items()):
            for value in [None, True, 1.5, -1, 10**30, "O", [], [2, "a"], [-1], [10**30, 0]]:
                record[key] = value
                invalid_headers.append(json.dumps(header).encode())
            del record[key]
            invalid_headers.append(json.dumps(header).encode())
            record[key] = original
    for invalid_header in invalid_headers:
        with pytest.raises(SeqloomError, match="is damaged"):
            load_bytes(replace_header(content, invalid_header))
    assert load_bytes(replace_header(content, json.dumps(header).encode()))[0].words == WORDS
