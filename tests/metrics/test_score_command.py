"""Check `seqloom score` and the scoring functions: their results, options and errors."""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
import sacrebleu
from scoring_samples import OUTPUTS, REFERENCES, encode_lines

import seqloom
from seqloom.errors import UnsupportedOptionError
from seqloom.metrics import Bleu


def test_default_metric_matches_sacrebleu(command):
    expected = sacrebleu.corpus_bleu(OUTPUTS, [REFERENCES])
    (record,) = json.loads(command("score", "out.txt", "--ref", "ref.txt", "--json")[1])
    assert record["score"] == pytest.approx(expected.score)
    assert record["details"]["matches"] == expected.counts
    assert record["signature"] == "order:4|case:mixed|tok:13a|smooth:exp|refs:1"
    assert f"out.txt  {expected.score:6.2f}" in command("score", "out.txt", "--ref", "ref.txt")[1]


def test_command_and_functions_return_equal_scores(score_all_metrics):
    functions = [seqloom.bleu, seqloom.chrf, lambda *texts: seqloom.chrf(*texts, word_order=2)]
    functions += [seqloom.wer, seqloom.cer, seqloom.exact_match, seqloom.rouge_l, seqloom.cider_d]
    expected, _ = score_all_metrics("out.txt")
    for texts in product([OUTPUTS, Path("out.txt")], [REFERENCES, [Path("ref.txt")]]):
        assert [function(*texts).score for function in functions] == expected


def test_options_appear_in_metric_signatures(command):
    flags = "--tokenize char --lowercase --order 3 --smooth floor --smooth-value 0.2 --json"
    flags += " --metric bleu --metric wer --metric chrf --ref ref.txt --ref out.txt"
    assert [r["signature"] for r in json.loads(command("score", "out.txt", *flags.split())[1])] == [
        "order:3|case:lower|tok:char|smooth:floor[0.2]|refs:2",
        "unit:space-separated|case:lower|tok:char|refs:2",
        "order:6|beta:2|case:lower|space:no|refs:2",
    ]


def test_sentence_scores_correspond_to_input_lines(command):
    expected = [
        sacrebleu.sentence_bleu(output, [reference]).score
        for output, reference in zip(OUTPUTS, REFERENCES, strict=True)
    ]
    stdout = command("score", "out.txt", "ref.txt", "--ref", "ref.txt", "--sentences")[1]
    assert stdout.splitlines() == [f"{score:.2f}\t100.00" for score in expected]
    results = map(seqloom.sentence_bleu, OUTPUTS, REFERENCES, strict=True)
    assert list(map(float, results)) == pytest.approx(expected)


def test_explain_shows_clipping_and_the_brevity_penalty(command):
    Path("a").write_text("the cat is on the mat")
    Path("b").write_text("there is a cat on the mat")
    arguments = ["score", "--ref", "a", "--ref", "b", "--explain"]
    stdout = command(*arguments, stdin=b"the the the the the")[1]
    assert re.search(r"p1 = 2/5 +5 +2 +the\n  p2 = 0/4 +4 +0 +the the\n", stdout)
    assert "brevity penalty = exp(1 - 6/5) = 0.8187" in stdout
    (record,) = json.loads(command(*arguments, "--json", stdin=b"the the the")[1])
    assert record["explanation"][0][0] == [{"text": "the", "occurrences": 3, "clipped": 2}]
    assert "\x1b" not in command(*arguments, stdin=b"\x1b[2J the cat")[1]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (encode_lines(OUTPUTS[:3]), "", "ref.txt has 4 lines but standard input has 3"),
        (encode_lines([*OUTPUTS, ""]), "", "The extra lines of standard input are blank"),
        (b"", "", "no text in standard input"),
        ("\n".join(OUTPUTS).encode("cp1252"), "", "line 1, is not utf-8 text"),
        (b"", "missing.txt", "Cannot read missing.txt"),
        (b"", "- -", "only one file"),
        (b"", "--metric meteor", "one of bleu, chrf"),
        (b"", "--tokenize mecab", "one of 13a, intl"),
        (b"", "--order 0", "between 1 and 20"),
        (b"", "--smooth-value 1", "--smooth-value is not supported by 'exp' smoothing"),
        (b"", "--metric chrf --smooth none", "--smooth is not supported by chrf"),
        (b"", "--no-intervals --seed 1", "--seed is not supported by --no-intervals"),
        (b"", "--explain --sentences", "--sentences is not supported by --explain"),
        (b"", "--metric chrf --explain", "add --metric bleu"),
        (b"", "--resamples 1000000000", "between 40 and 100,000"),
        (b"", "--test sign", "one of bootstrap, randomization"),
        (encode_lines(OUTPUTS), "--threads 0", "threads must be"),
    ],
)
def test_invalid_input_exits_with_one_error_message(command, content, flags, message):
    status, stdout, stderr = command("score", *flags.split(), "--ref", "ref.txt", stdin=content)
    assert (status, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert message in stderr


@pytest.mark.parametrize(
    ("metrics", "options"),
    [
        ("wer", {"order": 2}),
        (Bleu(), {"lowercase": True}),
        ([Bleu(), "chrf"], {"tokenize": "zh"}),
    ],
)
def test_compare_rejects_options_that_no_metric_uses(metrics, options):
    with pytest.raises(UnsupportedOptionError) as raised:
        seqloom.compare({"a": OUTPUTS}, REFERENCES, metrics=metrics, **options)
    assert raised.value.option_names == list(options)


def test_tokenize_is_accepted_by_metrics_without_a_tokenizer():
    (result,) = seqloom.compare({"a": OUTPUTS}, REFERENCES, metrics="chrf", tokenize="zh")
    assert result.score == seqloom.chrf(OUTPUTS, REFERENCES).score


def test_scoring_does_not_import_slow_modules():
    code = (
        "import sys, seqloom.cli.main as m; m.run_command(['score', 'out.txt', '--ref', 'ref.txt'])"
    )
    code += "; from seqloom import bleu; print({'torch', 'numba', 'pydantic', "
    code += "'seqloom.data.readers'} & set(sys.modules))"
    stdout = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert stdout.startswith("bleu")
    assert stdout.endswith("set()\n")


def test_scoring_doc_examples_print_the_documented_output(capsys):
    page = (Path(__file__).parents[2] / "docs/scoring.md").read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code)


def test_zero_bleu_on_short_outputs_recommends_chrf(command):
    Path("words.txt").write_bytes(encode_lines(["chat", "le chien"]))
    assert "use chrF" in command("score", "words.txt", "--ref", "words.txt")[1]
