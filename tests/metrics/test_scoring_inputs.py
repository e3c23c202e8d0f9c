"""Check how scoring reads files, and its warnings about misleading texts."""

import gzip
import unicodedata
from pathlib import Path

import pytest
import sacrebleu
from scoring_samples import OUTPUTS, REFERENCES, encode_lines

import seqloom
from seqloom import SeqloomError, SeqloomWarning
from seqloom.data.readers import READERS, has_structured_suffix


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("bom.txt", b"\xef\xbb\xbf" + encode_lines(OUTPUTS), []),
        ("crlf.txt", encode_lines(OUTPUTS).replace(b"\n", b"\r\n"), []),
        ("spaced.txt", encode_lines(OUTPUTS).replace(b"\n", b" \n"), []),
        ("unended.txt", encode_lines(OUTPUTS)[:-1], []),
        ("packed.txt.gz", gzip.compress(encode_lines(OUTPUTS), mtime=0), []),
        ("-", encode_lines(OUTPUTS), []),
        ("joined.txt", encode_lines([*OUTPUTS[:3], "\ufeff" + OUTPUTS[3]]), ["--normalize"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_format_variants_give_equal_scores(score_all_metrics, name, content, flags):
    Path(name).write_bytes(content)
    assert score_all_metrics(name, *flags, stdin=content) == score_all_metrics("out.txt")


def test_accents_are_composed_where_files_disagree(score_all_metrics):
    decomposed = [unicodedata.normalize("NFD", line) for line in OUTPUTS]
    Path("mac.txt").write_bytes(encode_lines(decomposed))
    scores, stderr = score_all_metrics("mac.txt")
    assert scores == score_all_metrics("out.txt")[0]
    assert "decomposed in mac.txt and composed in ref.txt" in stderr
    scores, stderr = score_all_metrics("mac.txt", "--no-normalize")
    raw = sacrebleu.corpus_bleu(decomposed, [REFERENCES]).score
    assert (scores[0], stderr) == (pytest.approx(raw), "")
    with pytest.warns(SeqloomWarning, match="Line 1 of outputs has decomposed"):
        assert seqloom.bleu(decomposed, REFERENCES).score == pytest.approx(raw)
    assert seqloom.bleu(decomposed, REFERENCES, normalize=True).signature.endswith("|nfc:yes")


def test_mixed_normalization_is_scored_unchanged_with_a_warning(score_all_metrics):
    mixed = [*OUTPUTS[:3], "a\u0300 bientôt\x0c\u2028\r!"]
    Path("mixed.txt").write_bytes(encode_lines(mixed))
    scores, stderr = score_all_metrics("mixed.txt")
    assert scores[1] == pytest.approx(sacrebleu.corpus_chrf(mixed, [REFERENCES]).score)
    assert "Line 4 of mixed.txt has decomposed accents" in stderr


def test_irregular_whitespace_causes_a_warning(score_all_metrics):
    Path("typed.txt").write_bytes(encode_lines([*OUTPUTS[:3], "à\xa0bientôt"]))
    assert "1 line of typed.txt for wer" in score_all_metrics("typed.txt")[1]
    clean, typed = (
        score_all_metrics(name, "--tokenize", "none") for name in ("out.txt", "typed.txt")
    )
    assert (typed[0][3], typed[1]) == (clean[0][3], "")
    with pytest.warns(SeqloomWarning, match="1 line of the references for rouge-l"):
        seqloom.rouge_l(["a b"], ["a  b"])


def test_blank_padding_in_reference_files_causes_a_warning(score_all_metrics):
    assert "out.txt is blank at line 2" in score_all_metrics("out.txt", "--ref", "out.txt")[1]


def test_exact_match_ignores_line_terminators():
    assert seqloom.exact_match(["a\r\n", "b\n"], ["a\n", "b"]).score == 100


def test_tables_and_unspaced_scripts_cause_a_warning(score_all_metrics):
    Path("pairs.tsv").write_bytes(encode_lines(f"source\t{line}." for line in OUTPUTS))
    assert "pairs.tsv looks like a table" in score_all_metrics("pairs.tsv")[1]
    Path("ref.txt").write_bytes(encode_lines(["今天早上的咖啡很好喝。"] * 4))
    assert "--tokenize zh" in score_all_metrics("out.txt")[1]
    assert score_all_metrics("out.txt", "--tokenize", "zh")[1] == ""


def test_every_structured_text_suffix_causes_a_table_warning(score_all_metrics):
    binary_suffixes = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".parquet"}
    for suffix in READERS.keys() - binary_suffixes:
        (path := Path(f"out{suffix}")).write_bytes(encode_lines(OUTPUTS))
        assert ("looks like a table" in score_all_metrics(path)[1]) == has_structured_suffix(
            path
        ), suffix


def test_bare_strings_and_unnamed_systems_are_rejected():
    with pytest.raises(SeqloomError, match="Path"):
        seqloom.bleu("out.txt", "ref.txt")
    with pytest.raises(SeqloomError, match="name"):
        seqloom.compare([OUTPUTS, OUTPUTS], REFERENCES)


def test_blank_references_cause_a_warning(score_wer):
    status, score, stderr = score_wer(["a b", "c", "d"], ["a b", " ", ""])
    assert (status, score) == (0, 100)
    assert "references are blank for 2 of 3 outputs (lines 2, 3)" in stderr
    with pytest.warns(SeqloomWarning, match="blank for 1 of 2 outputs"):
        seqloom.bleu(["a", "b"], references_per_output=[["", "a"], ["", ""]])


@pytest.mark.parametrize(
    ("output", "evidence"),
    [
        ("Well , it rains today .", "spaces before full stops"),
        ("Well, it ra@@ ins today.", "subword marks"),
        ("▁Well , ▁it ▁ra ins ▁today .", "subword marks"),
        ("Well, it ra ##ins today.", "subword marks"),
    ],
)
def test_tokenized_outputs_cause_a_warning(output, evidence):
    references = ["Well, it rains today."]
    with pytest.warns(SeqloomWarning, match=f"outputs looks tokenised .*{evidence}"):
        score = seqloom.bleu([output], references).score
    assert score == pytest.approx(sacrebleu.corpus_bleu([output], [references]).score)
    with pytest.warns(SeqloomWarning, match="not comparable"):
        seqloom.bleu([output], [output])
    assert seqloom.bleu([output], [output], tokenize="none").score == pytest.approx(100)
