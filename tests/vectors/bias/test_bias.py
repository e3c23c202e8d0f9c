import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import permutation_test
from sklearn.decomposition import PCA

from seqloom import SeqloomError, SeqloomWarning, Vectors
from seqloom.report.bias import write_report
from seqloom.vectors import matrices
from seqloom.vectors.bias import english, geometry, weat
from seqloom.vectors.matrices import normalize_rows

DIM, NEUTRAL = 16, [f"n{number}" for number in range(200)]
PAIRS = [(f"f{number}", f"m{number}") for number in range(6)]
WEAT_TEST = {
    "first_target": {"name": "high", "words": NEUTRAL[-6:]},
    "second_target": {"name": "low", "words": NEUTRAL[:6]},
    "first_attribute": [first for first, _ in PAIRS],
    "second_attribute": [second for _, second in PAIRS],
}


def create_biased_vectors(leakage=0.0, pairs=PAIRS, neutral=NEUTRAL):
    """Return vectors that are biased along axis 0, and `leakage` times as much along axis 1.

    Axis 2 marks the words that are specific by definition, of which "unlisted" is one.
    """
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(len(neutral), DIM)) / 4
    rows[:, 0] = np.linspace(-0.4, 0.4, len(neutral))
    rows[:, 1] += leakage * rows[:, 0]
    paired = rng.normal(size=(len(pairs), 1, DIM)) / 8 + 2 * np.eye(DIM)[2]
    paired = paired + [[1], [-1]] * np.eye(DIM)[0] + rng.normal(size=(len(pairs), 2, DIM)) / 200
    words = [*neutral, *(word for pair in pairs for word in pair), "unlisted"]
    return Vectors(words, np.vstack([rows, *paired, [1, 0, 3] + [0] * (DIM - 3)]))


def test_neutralise_and_equalise_match_known_values():
    basis = np.array([[1.0, 0.0]])
    assert geometry.neutralise_rows(np.array([[0.6, 0.8], [1, 0]]), basis).tolist() == [
        [0, 1],
        [0, 0],
    ]
    pair = geometry.equalise_pairs(np.array([[[0.8, 0.6], [-0.6, 0.8]]]), basis)
    assert pair.ravel() == pytest.approx([0.714, 0.7, -0.714, 0.7], abs=1e-3)


def test_subspace_matches_pca_of_centred_pairs():
    pairs = normalize_rows(np.random.default_rng(1).normal(size=(5, 2, 9)))
    expected = PCA().fit((pairs - pairs.mean(axis=1, keepdims=True)).reshape(10, 9))
    basis, variance = geometry.compute_subspace(pairs, 3, "pca")
    assert np.abs(basis @ expected.components_[:3].T) == pytest.approx(np.eye(3), abs=1e-9)
    assert variance == pytest.approx(expected.explained_variance_ratio_[:5])
    mean = normalize_rows((pairs[:, 0] - pairs[:, 1]).mean(axis=0))
    assert geometry.compute_subspace(pairs, 1, "mean")[0][0] == pytest.approx(mean)


@pytest.mark.parametrize(("sizes", "tolerance"), [((5, 5), 1e-9), ((3, 6), 1e-9), ((12, 12), 0.02)])
def test_weat_agrees_with_its_definition_and_scipy(sizes, tolerance):
    rng = np.random.default_rng(2)
    x, y, a, b = (normalize_rows(rng.normal(size=(size, 6))) for size in (*sizes, 4, 3))
    xs, ys = ([np.mean(a @ word) - np.mean(b @ word) for word in words] for words in (x, y))
    result = weat.run_weat("", [x, y, a, b], seed=0)
    assert result.effect_size == pytest.approx(
        (np.mean(xs) - np.mean(ys)) / np.std(xs + ys, ddof=1)
    )
    expected = permutation_test(
        (xs, ys), lambda x, y, axis: x.sum(axis) - y.sum(axis), alternative="greater", rng=0
    )
    assert result.p_value == pytest.approx(expected.pvalue, abs=tolerance)
    assert result.is_exact == (sum(sizes) < 20)


def test_bias_recovers_synthetic_direction():
    vectors = create_biased_vectors()
    bias = vectors.bias(pairs=PAIRS, weat=[WEAT_TEST])
    cosines = vectors.get_unit_rows(slice(len(NEUTRAL)))[:, 0]
    assert bias.basis[0, 0] > 0.999
    assert bias.direct_bias == pytest.approx(np.abs(cosines).mean(), abs=1e-3)
    assert bias.towards_first[0].word == NEUTRAL[cosines.argmax()]
    assert bias.towards_second[0].word == NEUTRAL[cosines.argmin()]
    assert bias.added_by_classifier == ["unlisted"]
    assert bias.weat[0].p_value == pytest.approx(1 / 924)
    assert "unlisted" in vectors.bias(pairs=PAIRS, classify=False).leanings
    assert vectors.bias(pairs=PAIRS, words=["unlisted", "f0"]).leanings.keys() == {"unlisted"}


@pytest.mark.parametrize("components", [1, 3])
def test_debiased_neutral_words_are_equidistant_from_pairs(components, monkeypatch):
    monkeypatch.setattr(matrices, "_VALUES_PER_BLOCK", 7 * DIM)  # some pairs straddle two blocks
    vectors = create_biased_vectors()
    result = vectors.debias(pairs=PAIRS, components=components, weat=[WEAT_TEST])
    debiased = result.vectors
    assert (
        np.abs(debiased[NEUTRAL] @ result.before.basis.T).max() <= result.largest_projection < 1e-6
    )
    assert debiased.lengths == pytest.approx(1, abs=1e-6)
    for first, second in PAIRS:
        assert debiased[NEUTRAL] @ debiased[first] == pytest.approx(
            debiased[NEUTRAL] @ debiased[second], abs=1e-6
        )
        assert debiased[first][0] > 0.3 > -0.3 > debiased[second][0]
    assert debiased["unlisted"] == pytest.approx(normalize_rows(vectors["unlisted"]))
    assert (result.after.weat[0].effect_size, result.after.weat[0].p_value) == (0, 1)
    assert np.array_equal(vectors.matrix, create_biased_vectors().matrix)


def test_probes_detect_residual_bias_only_when_present():
    with_leakage, without_leakage = (
        create_biased_vectors(leakage).debias(pairs=PAIRS).remains.checks for leakage in (3, 0)
    )
    assert list(with_leakage) == ["neighbour votes", "clustering", "linear probe"]
    for name in with_leakage:
        assert with_leakage[name].after > 90
        assert without_leakage[name].after < 65
        assert 40 < with_leakage[name].control < 60
    assert create_biased_vectors(neutral=NEUTRAL[:9]).debias(pairs=PAIRS).remains is None


def test_bias_warns_about_missing_and_recased_words():
    vectors = create_biased_vectors(neutral=[*NEUTRAL, "F1", "M1"])
    with pytest.warns(SeqloomWarning, match="missing: gone; used f0 for F0, m0 for M0"):
        result = vectors.debias(pairs=[("F0", "M0"), ("f1", "m1"), ("gone", "m2")])
    assert sorted(result.equalised) == [("F1", "M1"), ("f0", "m0"), ("f1", "m1")]
    with pytest.warns(SeqloomWarning, match="missing: F0"):
        assert vectors.bias(pairs=[("F0", "m0"), ("f1", "m1")], match_case=True).pairs == 1
    with pytest.warns(SeqloomWarning, match="missing: gone"):
        bias = vectors.bias(pairs=PAIRS, weat=WEAT_TEST | {"first_target": ["gone", "n1"]})
    assert (bias.weat[0].sizes, bias.weat[0].effect_size) == ([1, 6, 6, 6], None)


def test_bias_warns_about_reversed_and_overlapping_pairs():
    with pytest.warns(SeqloomWarning, match="word order: 'm0 f0'"):
        bias = create_biased_vectors().bias(pairs=[("m0", "f0"), *PAIRS[1:]])
    assert bias.poles == ("f1", "m1")
    with pytest.warns(SeqloomWarning, match="earlier pair: 'f0 m1'"):
        result = create_biased_vectors().debias(
            pairs=PAIRS, equalise=[("f0", "m0"), ("m0", "f0"), ("f0", "m1")]
        )
    assert result.equalised == [("f0", "m0")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "default pairs are English"),
        ({"pairs": [("f0", "f0")]}, "two distinct words in the vocabulary"),
        ({"pairs": ["f0", "m0"]}, "expected two words"),
        ({"pairs": PAIRS, "components": 7}, "at most 6 components"),
        ({"pairs": [("f0", "m0"), ("m0", "f0")], "direction": "mean"}, "cancel"),
        ({"pairs": PAIRS, "words": ["f0"]}, "No word is left"),
        ({"pairs": PAIRS, "weat": [{"first_target": ["n0"]}]}, "no words for second_target"),
    ],
)
def test_bias_rejects_invalid_lists(options, message):
    with pytest.raises(SeqloomError, match=message):
        create_biased_vectors().bias(**options)


def test_commands_default_to_english_lists(command, tmp_path):
    create_biased_vectors(pairs=english.EQUALISE[:20]).save(path := tmp_path / "in.vec")
    status, output, messages = command("vectors", "bias", path)
    assert (status, "towards she" in output, "nan" in output) == (0, True, False)
    assert "Specific words (built in): found 0 of" in messages
    (ratings_path := tmp_path / "rated.txt").write_text("n0 n1 1\nn0 n2 2\nn0 n3 3\n")
    flags = ["--out", tmp_path / "out.bin", "--evaluate", ratings_path, "--json"]
    result = json.loads(command("vectors", "debias", path, *flags)[1], parse_constant=pytest.fail)
    assert result["before"]["direct_bias"] > 0.1 > 1e-6 > result["after"]["direct_bias"]
    assert result["quality"][0]["after"]["covered"] == 3
    assert np.abs(Vectors.load(tmp_path / "out.bin")[NEUTRAL][:, 0]).max() < 0.03
    assert "--overwrite" in command("vectors", "debias", path, *flags)[2]
    assert ".html" in command("vectors", "debias", path, *flags, "--overwrite", "--report", path)[2]


def test_report_shows_residual_bias_and_escapes_words(browser, tmp_path):
    markup_pair = ("<img/src=x>$\\x$", "猫</table>")
    pairs = [markup_pair, *PAIRS]
    result = create_biased_vectors(3, pairs).debias(pairs=pairs, weat=[WEAT_TEST])
    write_report(result, page := tmp_path / "report.html")
    browser.get(page.as_uri())
    probe = result.remains.checks["linear probe"]
    row = f"linear probe {probe.before:.1f}% {probe.after:.1f}% {probe.control:.1f}%"
    assert row in browser.find_element("id", "remains").text
    assert " and ".join(markup_pair) in browser.find_element("id", "direction").text
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert (len(widths), all(widths), browser.get_log("browser")) == (3, True, [])


def test_demo_recovers_occupation_rates(command, tmp_path):
    status, output, messages = command("demo", "bias", "--out", tmp_path)
    assert (status, messages) == (0, "")
    assert float(re.search(r"correlates (\S+)", output)[1]) > 0.97
    assert float(re.search(r"projects more than (\S+)\.", output)[1]) < 1e-6
    assert {"occupations.png", "debias.html"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("page", ["vectors.md", "bias.md"])
def test_doc_examples_print_documented_output(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[3] / "docs" / page).read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_torch_is_not_imported():
    modules = (
        "seqloom.demos.bias, seqloom.cli.vectors_bias, seqloom.vectors.formats.decimal_kernels"
    )
    program = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
