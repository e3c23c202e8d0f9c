"""Check the metric classes against peers, published scores and known answers."""

import random
from collections import Counter

import jiwer
import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from sacrebleu.metrics import BLEU, CHRF

from seqloom import SeqloomError
from seqloom.data.text import read_lines
from seqloom.metrics import Bleu, Cer, ChrF, CiderD, ErrorRate, ExactMatch, RougeL, Wer, interning
from seqloom.metrics.base import Corpus
from seqloom.metrics.tokenizers import TOKENIZERS, tokenize_texts

REFERENCES = ["the cat is on the mat", "there is a cat on the mat"]
UNUSUAL_FRAGMENTS = [
    *"aAb   12..,,--'()$&<é猫。“—٣½ΣİẞΩ\xa0\t\n\r\0\x1c\x85\u2000\u2003\u200b\u3000\ufeff\ud800",
    *["e\u0301", "😀", "\U0001fa77", "\U00020000", "\U0010ffff", " the ", " cat ", " cat "],
    *["&amp;", "&quot;", "&lt;", "&gt;", "lt;", "<skipped>", "Donaudampfschifffahrt"],
]
METRICS = [Bleu(), ChrF(word_order=2), Wer(), Cer(), ExactMatch(), RougeL(), CiderD()]


def expect_close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def generate_corpus(seed, max_references=3):
    """Return random outputs, each with references that are noisy copies of the same text."""
    rng = random.Random(seed)
    parts = rng.sample(UNUSUAL_FRAGMENTS, rng.randint(3, len(UNUSUAL_FRAGMENTS)))
    outputs, references = [], []
    for _ in range(rng.randint(1, 8)):
        base, noise = rng.choices(parts, k=rng.choice([0, 1, 3, 10, 30])), rng.random()
        output, *output_references = (
            "".join(
                "".join(rng.choices(parts, k=rng.randint(0, 2))) if sample < noise else part
                for part, sample in ((part, rng.random()) for part in base)
            )
            for _ in range(1 + rng.randint(1, max_references))
        )
        outputs.append(output)
        references.append(output_references)
    return outputs, references


def transpose_references(references):
    """Transpose `references` for sacreBLEU, with None where an output has fewer."""
    width = max(map(len, references))
    return list(zip(*([*r, *[None] * (width - len(r))] for r in references), strict=True))


def test_bleu_matches_known_answers():
    counts = Bleu().counts(["the " * 7, "the cat the cat on the mat"], [REFERENCES, REFERENCES])
    assert counts[0, 2:4].tolist() == [2, 7]
    assert counts[1, 4:6].tolist() == [4, 6]
    score = Bleu(order=2).score(["the cat sat on the mat"], REFERENCES[:1])
    assert score.score == pytest.approx(70.71, abs=0.01)
    assert (score.details["matches"], score.details["ngrams"]) == ([5, 3], [6, 5])


@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokenizers_match_sacrebleu(name):
    rng = random.Random(0)
    texts = ["".join(rng.choices(UNUSUAL_FRAGMENTS, k=rng.randint(0, 20))) for _ in range(500)]
    texts += ["".join(rng.choices("1.,-a ", k=rng.randint(0, 7))) for _ in range(2_000)]
    texts += ["a".join(map(chr, range(start, start + 256))) for start in range(0, 0x10000, 256)]
    tokens, peer = tokenize_texts(texts, name), BLEU(tokenize=name).tokenizer
    expected = [peer(text.rstrip()).split() for text in texts]
    assert [tokens.get_words(index) for index in range(len(texts))] == expected
    words, ids = [word for line in expected for word in line], tokens.ids.tolist()
    assert len(set(words)) == len(set(ids)) == len(set(zip(words, ids, strict=True)))


@pytest.mark.parametrize("name", TOKENIZERS)
def test_bleu_matches_sacrebleu_on_unusual_text(name):
    smoothing = [("exp", None), ("none", None), ("floor", None), ("floor", 0.3), ("add-k", None)]
    for seed in range(40):
        rng, (outputs, references) = random.Random(seed), generate_corpus(seed)
        (smooth, value), order = rng.choice([*smoothing, ("add-k", 0.5)]), rng.randint(1, 5)
        options = {"tokenize": name, "lowercase": seed % 2 == 0, "smooth_value": value}
        options["effective_order"] = seed % 3 == 0
        metric = Bleu(order, smooth=smooth, **options)
        peer = BLEU(max_ngram_order=order, smooth_method=smooth, **options)
        expected = peer.corpus_score(outputs, transpose_references(references)).score
        assert metric.score(outputs, references_per_output=references).score == expect_close(
            expected
        )
        peer.effective_order = True
        expected = [
            score.score for score in map(peer.sentence_score, outputs, references, strict=True)
        ]
        assert metric.score_sentences(metric.counts(outputs, references)) == expect_close(expected)


def test_chrf_matches_sacrebleu_on_unusual_text():
    for seed in range(90):
        outputs, references = generate_corpus(seed)
        options = {"word_order": seed % 3, "lowercase": seed % 2 == 0, "beta": 2 + (seed % 5 == 0)}
        metric, peer = ChrF(**options), CHRF(**options)
        expected = peer.corpus_score(outputs, transpose_references(references)).score
        assert metric.score(outputs, references_per_output=references).score == expect_close(
            expected
        )


@pytest.mark.parametrize(("language", "tokenizer"), [("de", "13a"), ("zh", "zh"), ("ja", "char")])
def test_scores_match_published_wmt22_results(real_data, language, tokenizer):
    directory = real_data / f"mt_outputs/en-{language}"
    rows = [row.split("\t") for row in read_lines(directory / "../published_scores.tsv", "utf-8")]
    rows = [row[1:] for row in rows if row[0] == directory.name]
    assert rows
    for system, column, published in rows:
        name, reference_id = column.split("-")
        outputs = read_lines(directory / f"hyp.{system}.{language}.gz", "utf-8")
        paths = sorted(directory.glob(f"ref.{'*' if reference_id == 'all' else reference_id}.*"))
        references = zip(*(read_lines(path, "utf-8") for path in paths), strict=True)
        metric = Bleu(tokenize=tokenizer) if name == "bleu" else ChrF()
        # sacreBLEU itself differs from these three published scores.
        tolerance = 0.01 if (language, column) == ("zh", "chrf-all") else 1e-9
        score = metric.score(outputs, references_per_output=references).score
        assert score == pytest.approx(float(published), abs=tolerance)


def test_error_rates_match_jiwer():
    for seed in range(100):
        outputs, references = generate_corpus(seed, max_references=1)
        references = [output_references[0] for output_references in references]
        for metric, peer in [(Wer(), jiwer.wer), (Cer(), jiwer.cer)]:
            assert metric.score(outputs, references).score == expect_close(
                100 * peer(references, outputs)
            )


def test_caption_metrics_match_pycocoevalcap():
    for seed in range(50):
        outputs, references = generate_corpus(seed)
        outputs, references = (
            [*outputs, REFERENCES[0]],
            [*references, REFERENCES],
        )  # the peer requires one word
        for metric, peer in [(RougeL(), Rouge()), (CiderD(), Cider())]:
            outputs_by_index = {index: [output] for index, output in enumerate(outputs)}
            mean, sentence_scores = peer.compute_score(
                dict(enumerate(references)), outputs_by_index
            )
            assert metric.score(outputs, references_per_output=references).score == expect_close(
                100 * mean
            )
            assert metric.score_sentences(metric.counts(outputs, references)) == expect_close(
                100 * sentence_scores
            )


def test_explained_ngrams_match_naive_counting():
    for seed in range(30):
        outputs, references = generate_corpus(seed)
        explained = Bleu(tokenize="none").explain_sentences(
            Corpus.from_texts(outputs, None, references)
        )
        for output, output_references, orders in zip(outputs, references, explained, strict=True):
            for n, ngrams in enumerate(orders, 1):
                output_counts, *reference_counts = (
                    Counter(" ".join(words[i : i + n]) for i in range(len(words) - n + 1))
                    for words in map(str.split, [output, *output_references])
                )
                assert ngrams == [
                    (text, count, min(count, max(counts[text] for counts in reference_counts)))
                    for text, count in output_counts.items()
                ]


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_counts_are_independent_of_collisions_chunks_and_threads(metric, monkeypatch):
    corpora = [generate_corpus(seed) for seed in range(3)]
    outputs, references = ([row for corpus in corpora for row in corpus[i]] for i in (0, 1))
    expected = metric.counts(outputs, references, threads=1)
    monkeypatch.setattr(interning, "_HASH_MULTIPLIER", 0)  # every key now has the same hash
    monkeypatch.setattr(metric, "_chunk_characters", 200, raising=False)
    assert metric.counts(outputs, references, threads=3) == expect_close(expected)


@pytest.mark.parametrize("alphabet_size", [2, 254, 255, 256, 70_000])
def test_long_words_that_differ_in_one_character_get_distinct_ids(alphabet_size):
    word = "".join(chr(0x10000 + index % alphabet_size) for index in range(max(alphabet_size, 300)))
    others = [word[:-1], word + word[-1], word[:150] + word[151] + word[151:], word[::-1]]
    counts = Wer().counts([word] * 5, [[reference] for reference in [word, *others]])
    assert counts[:, 0].tolist() == [0, 1, 1, 1, 1]


def test_best_reference_determines_the_score():
    outputs, references = ["a b", "c"], [["x", "a b"], ["c d", "e f g"]]
    assert ExactMatch().score(outputs, references_per_output=references).score == 50
    assert ErrorRate(characters=False).score(outputs, references_per_output=references).score == 25


@pytest.mark.parametrize(
    ("metric", "output", "note"),
    [
        (Bleu(), "a b", "0 because no output has 4 words; use chrF for short outputs"),
        (Bleu(), "x", "0 because no output has 4 words; use chrF for short outputs"),
        (Bleu(), "", "0 because the outputs are empty"),
        (Bleu(), "w x y z", "0 because no word is in a reference"),
        (Bleu(smooth="none"), "a b c z", "0 because no 4-gram is in a reference"),
        (CiderD(), "a b c d", "0 because n-gram weights require more than one output"),
    ],
)
def test_zero_score_has_an_explanatory_note(metric, output, note):
    score = metric.score([output], ["a b c d"])
    assert (score.score, score.note) == (0, note)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (Bleu(), [0, 0, 0]),
        (ChrF(word_order=2), [0, 0, 0]),
        (Wer(), [0, 100, 200]),  # jiwer divides the insertions by 1 if all references are empty
        (Cer(), [0, 100, 200]),
        (ExactMatch(), [100, 0, 0]),
        (RougeL(), [100, 0, 0]),  # pycocoevalcap reads an empty text as one empty token
        (CiderD(), [0, 0, 0]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_empty_texts_get_the_standard_scores(metric, expected):
    pairs = [("", ""), ("", "a"), ("a", "")]
    scores = [metric.score([output] * 2, [reference] * 2).score for output, reference in pairs]
    assert scores == expect_close(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs": "ab", "references": "ab"}, "Pass either"),
        ({"outputs": ["a", "b"], "references": "ab"}, "Pass either"),
        ({"outputs": ["a", "b"], "references": [["a", "b"], ["c", "d"]]}, "Pass either"),
        ({"outputs": ["a", "b"], "references": ["a"]}, "Got 2 outputs, but references for 1"),
        ({"outputs": ["a", "b"], "references": {"a", "b"}}, "Pass either"),
        ({"outputs": {"x": "a"}, "references": ["a"]}, "outputs must be"),
        ({"outputs": [["a"]], "references": ["a"]}, "outputs must be"),
        ({"outputs": ["a"], "references": [float("nan")]}, "Pass either"),
        ({"outputs": [], "references": []}, "no outputs"),
        ({"outputs": ["a"]}, "Pass either"),
        ({"outputs": ["a"], "references": ["a"], "references_per_output": [["a"]]}, "Pass either"),
        ({"outputs": ["a", "b"], "references_per_output": ["a", "b"]}, "Pass either"),
        (
            {"outputs": ["a", "b"], "references_per_output": [["a", "b"]]},
            "Got 2 outputs, but references for 1",
        ),
        (
            {"outputs": ["a", "b"], "references_per_output": [["a"], []]},
            "Output 2 has no references",
        ),
    ],
)
def test_malformed_arguments_are_rejected(arguments, message):
    with pytest.raises(SeqloomError, match=message):
        Bleu().score(**arguments)


def test_arrays_and_iterators_score_like_lists():
    expected = Bleu().score(REFERENCES, REFERENCES[::-1])
    assert Bleu().score(np.array(REFERENCES), reversed(REFERENCES)) == expected
    assert (
        Bleu().score(iter(REFERENCES), references_per_output=np.array([REFERENCES[::-1]]).T)
        == expected
    )


def test_line_over_the_alignment_limit_is_rejected():
    with pytest.raises(SeqloomError, match="more lines"):
        Cer().score(["a" * 600_000], ["b" * 600_000])
