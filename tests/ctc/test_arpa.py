"""Check the parsing, scoring and caching of ARPA language models."""

import bz2
import gzip
import hashlib
import json
import math
import os
import random
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from seqloom import SeqloomError, SeqloomWarning
from seqloom.ctc import LanguageModel, cache, language_model

KENLM = Path(__file__).parents[1] / "fixtures/kenlm"  # written by programs/kenlm_scores.py
SCORES = json.loads((KENLM / "scores.json").read_text("utf-8"))
SMALL = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\tcat\t-0.25
-3\tdog

\\2-grams:
-0.5\t<s> cat
-0.75\tcat dog

\\end\\
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQLOOM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load_model(tmp_path):
    def write_and_load(content, name="model.arpa"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return LanguageModel(tmp_path / name)

    return write_and_load


def compute_log10_probs(model, text):
    return [log_prob / math.log(10) for log_prob in model.word_log_probs(text)]


@pytest.mark.parametrize("name", SCORES)
def test_scores_match_kenlm(name, request):
    path = KENLM / name
    if not path.exists():
        path = request.getfixturevalue("real_data").parent / "audio/lm" / name
    model = LanguageModel(path)
    for text, expected in SCORES[name].items():
        assert compute_log10_probs(model, text) == pytest.approx(expected, abs=1e-4), text


def test_models_from_other_toolkits_give_known_scores(real_data):
    directory = real_data.parent / "audio/lm"
    flashlight = LanguageModel(directory / "flashlight_200k.arpa.gz")
    assert sum(compute_log10_probs(flashlight, "the cat sat on the mat")) == pytest.approx(
        -19.5123, abs=1e-4
    )
    assert compute_log10_probs(
        LanguageModel(directory / "bugs_bunny.arpa"), "bunny bugs"
    ) == pytest.approx([-10, 0, -10])
    model_with_preamble = LanguageModel(directory / "an4.arpa")
    assert compute_log10_probs(model_with_preamble, "YES xyz") == pytest.approx([-2.0253] * 3)


def generate_model(rng):
    """Return words, and a mapping from each n-gram to its log-probability and back-off weight."""
    words = rng.sample(["a", "A", "ab", "né", "1.5", "-1", "nan", "ngram", "\\", "猫", "a's"], 4)
    level = [(word,) for word in ["<s>", "</s>", "<unk>", *words]]
    ngrams, order = list(level), rng.randint(1, 8)
    for _ in range(order - 1):
        level = [(*ngram, word) for ngram in level for word in [*words, "</s>"]]
        level = rng.sample(level, min(len(level), 12))
        ngrams += level
    weights = [-rng.randint(0, 40) / 8 for _ in range(99)]
    return words, {
        ngram: (rng.choice(weights), rng.choice([0, *weights[:2]]) if len(ngram) < order else 0)
        for ngram in ngrams
    }


def format_arpa_variant(ngrams, rng):
    orders = range(1, max(map(len, ngrams)) + 1)
    lines = [rng.choice(["", "A comment; \\data\\ follows."]), "\\data\\"]
    lines += [f"ngram {n}={sum(len(ngram) == n for ngram in ngrams)}" for n in orders]
    separator, format_number = rng.choice(["\t", " ", " \t "]), rng.choice(["{}", "{:e}"]).format
    for n in orders:
        lines += [*[""] * rng.randint(0, 2), f"\\{n}-grams:"]
        for ngram in rng.sample(sorted(ngrams), len(ngrams)):
            if len(ngram) == n:
                log_prob, backoff = ngrams[ngram]
                backoff_field = format_number(backoff) if backoff else ""
                lines.append(separator.join([format_number(log_prob), *ngram, backoff_field]))
    text = rng.choice(["\n", "\r\n"]).join([*lines, "\\end\\"]).lstrip()
    text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
    return text.encode(rng.choice(["utf-8", "utf-8-sig"]))


def compute_backoff_log_prob(ngrams, context, word):
    if (*context, word) in ngrams:
        return ngrams[*context, word][0]
    return ngrams.get(context, (0, 0))[1] + compute_backoff_log_prob(ngrams, context[1:], word)


@pytest.mark.parametrize("seed", range(30))
def test_format_variants_match_the_backoff_definition(seed, load_model):
    rng = random.Random(seed)
    words, ngrams = generate_model(rng)
    suffix, compress = rng.choice([("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
    model = load_model(compress(format_arpa_variant(ngrams, rng)), f"model.arpa{suffix}")
    assert model.order == max(map(len, ngrams))
    for ngram in rng.choices(list(ngrams), k=15):
        sentence = [word for word in (*ngram, *rng.choices(words, k=2)) if word in words] + ["zz"]
        tokens = ("<s>", *sentence[:-1], "<unk>", "</s>")
        expected = [
            compute_backoff_log_prob(ngrams, tokens[:i], tokens[i]) for i in range(1, len(tokens))
        ]
        assert compute_log10_probs(model, " ".join(sentence)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::seqloom.SeqloomWarning")
def test_corrupted_file_loads_or_raises_seqloom_error(load_model):
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        content = bytearray(SMALL.encode())
        start = rng.randrange(len(content))
        patch = rng.choice([b"", b"\n", b" ", b"9", b"\xff", b"\0", b"\\", b"e99", b"cat"])
        content[start : start + rng.randint(0, 4)] = patch
        try:
            outcomes.add(math.isfinite(load_model(bytes(content)).log_prob("cat dog emu")))
        except SeqloomError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_truncated_file_is_rejected(load_model):
    for length in range(len(SMALL) - 1):
        with pytest.raises(SeqloomError, match=r"model\.arpa"):
            load_model(SMALL[:length])
    with pytest.raises(SeqloomError, match="Cannot read"):
        load_model(gzip.compress(SMALL.encode())[:-20], "model.arpa.gz")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"2=2", b"2=3", "line 15, comes before all 3 of the 2-grams"),
        (b"2=2", b"2=999999999999", "line 15, comes before all"),
        (b"2=2", b"2=1", "line 13, should be .end"),
        (b"cat dog", b"cat emu", "line 13, has 'emu'"),
        (b"-3\t", b"nan\t", "line 9, should have"),
        (b"-0.75", b"-0,75", "line 13, should have"),
        (b"\tdog", b"\td\xf6g", "line 9, is not UTF-8"),
        (b"\\data\\", b"mmap lm", "not an ARPA"),
    ],
)
def test_parse_errors_report_line_and_cause(load_model, old, new, message):
    with pytest.raises(SeqloomError, match=message):
        load_model(SMALL.encode().replace(old, new))


def test_missing_context_is_rejected_and_duplicate_causes_a_warning(load_model):
    longer = SMALL.replace("2=2", "2=2\nngram 3=1").replace("\\end", "\\3-grams:\n-1 {}\n\\end")
    with pytest.raises(SeqloomError, match="not its context 'dog cat'"):
        load_model(longer.format("dog cat dog"))
    with pytest.warns(SeqloomWarning, match="repeats 1 n-gram"):
        model = load_model(SMALL.replace("2=2", "2=3").replace("cat dog", "cat dog\n-5 cat dog"))
    assert compute_log10_probs(model, "cat dog") == pytest.approx([-0.5, -0.75, -1])


def test_lookup_is_case_sensitive_only_in_a_mixed_case_model(load_model):
    assert compute_log10_probs(load_model(SMALL), "CAT") == pytest.approx([-0.5, -1.25])
    assert compute_log10_probs(load_model(SMALL.replace("dog", "Cat")), "Cat") == pytest.approx(
        [-3.5, -1]
    )


@pytest.mark.parametrize("min_age_seconds", [0, 1e9])
def test_cache_is_reused_until_the_content_changes(
    load_model, tmp_path, monkeypatch, min_age_seconds
):
    monkeypatch.setattr(cache, "_MIN_AGE_SECONDS", min_age_seconds)
    path = tmp_path / "model.arpa"
    load_model(SMALL)
    with monkeypatch.context() as patch:
        patch.setattr(language_model, "read_arpa", None)
        assert compute_log10_probs(LanguageModel(path), "cat")[0] == pytest.approx(-0.5)
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the same size and modification time
        path.write_text(SMALL.replace("-0.5\t<s>", "-0.7\t<s>"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compute_log10_probs(LanguageModel(path), "cat")[0] == pytest.approx(-0.7)


def test_corrupt_outdated_or_unwritable_cache_causes_recompilation(
    load_model, cache_directory, monkeypatch
):
    expected = load_model(SMALL).log_prob("cat")
    [entry] = cache_directory.glob("*.safetensors")
    content = entry.read_bytes()
    entry.write_bytes(content[:-8])
    assert load_model(SMALL).log_prob("cat") == expected
    assert entry.stat().st_size == len(content)
    monkeypatch.setattr(language_model, "FORMAT", 999)
    assert load_model(SMALL).log_prob("cat") == expected
    assert b'"999 ' in entry.read_bytes()
    monkeypatch.setenv("SEQLOOM_CACHE", str(entry / "under-a-file"))
    with pytest.warns(SeqloomWarning, match="SEQLOOM_CACHE"):
        assert load_model(SMALL).log_prob("cat") == expected


def test_cache_layout_matches_its_format_version():
    model = LanguageModel(KENLM / "invented.arpa")
    layout = np.concatenate([model.ngrams, model.get_lexicon(is_cased=False)]).tobytes()
    assert (language_model.FORMAT, hashlib.sha256(layout).hexdigest()[:12]) == (1, "01d8e6f2d718")
