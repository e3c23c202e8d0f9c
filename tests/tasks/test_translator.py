"""A trained translation model, through the Python interface."""

import json
import math
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import seqloom
from seqloom import SeqloomError, SeqloomWarning

FIXTURES = Path(__file__).parent.parent / "fixtures"


def test_translator_generalizes_to_held_out_words(model, reversals):
    assert model.evaluate(reversals[:50])["exact"] >= 90
    assert model.predict("abc") == "C B A"


def test_numpy_arguments_are_accepted(model):
    assert model.predict(np.array(["abc"]), beam=np.int64(2), alpha=np.float64(0.5)) == ["C B A"]


def test_blank_inputs_give_blank_outputs(model):
    assert model.predict(["abc", "", "  ", "cab"]) == ["C B A", "", "", "B A C"]
    assert model.predict([]) == []


def test_nfd_and_nfc_inputs_give_equal_results(model):
    assert model.search([unicodedata.normalize("NFD", "abé")]) == model.search(["abé"])


def test_unseen_characters_get_an_output_and_one_warning(model):
    with pytest.warns(SeqloomWarning, match="'ж' \\(U\\+0436\\)") as records:
        outputs = model.predict(["abжc", "cжab"])
    assert all(outputs)
    assert len(records) == 1


def test_results_do_not_depend_on_the_batch(model):
    (single,), (batched, _) = model.search(["ab"], nbest=4), model.search(["ab", "abcdea"], nbest=4)
    assert [prediction.text for prediction in single] == [prediction.text for prediction in batched]
    assert [prediction.score for prediction in single] == pytest.approx(
        [prediction.score for prediction in batched], abs=1e-5
    )


def test_forced_scores_equal_search_scores(model):
    (predictions,) = model.search(["abcd"], nbest=8, alpha=0.5)
    assert len({prediction.text for prediction in predictions}) == 8
    for outputs in (predictions, [prediction.text for prediction in predictions]):
        forced = model.score(["abcd"] * 8, outputs, alpha=0.5)
        assert [prediction.score for prediction in forced] == pytest.approx(
            [prediction.score for prediction in predictions], abs=1e-5
        )
    assert [prediction.score for prediction in model.score(["ab", "", ""], ["Z", "A", ""])] == [
        -math.inf,
        -math.inf,
        0,
    ]


def test_attention_has_one_row_per_token_and_aligns_with_the_source(model):
    ((best,), _) = model.search(["abcd", "abcdea"], attention=True)
    assert best.attention.shape == (5, 5)
    assert best.attention.sum(1) == pytest.approx(1, abs=1e-5)
    positions = best.attention[:4].argmax(1).tolist()
    assert positions == sorted(positions, reverse=True)


def test_sampling_is_reproducible_from_its_seed(model):
    first, again, other = (
        [prediction.text for prediction in model.sample(["abcd"] * 20, temperature=1.3, seed=seed)]
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert len(set(first)) > 1


def test_evaluation_uses_every_reference_and_raw_text(model):
    rows = [("abc", "wrong", "x"), ("abc", "C B A", "x"), ("cab", "B A Ж", "y")]
    result = model.evaluate(rows, by="3")
    assert (result.inputs, result["exact"]) == (2, 50)
    assert result["symbol_error_rate"] == pytest.approx(100 / 6)
    assert {name: group["exact"] for name, group in result.groups.items()} == {"x": 100, "y": 0}


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (["ab", "a" * 5_001], {}, "Input 2 has 5,001 characters"),
        (["ab"], {"beam": 1_001}, "beam must be less than or equal to 1000"),
        (["ab"], {"beam": 0}, "beam must be"),
        (["a" * 300], {"beam": 1_000}, "too wide"),
        (["ab"], {"alpha": math.nan}, "alpha must be"),
        (["ab"], {"nbest": 0}, "nbest must be"),
        ([None], {}, "not text"),
        ("ab", {}, "list of inputs"),
    ],
)
def test_invalid_arguments_are_rejected(model, inputs, options, message):
    with pytest.raises(SeqloomError, match=message):
        model.search(inputs, **options)


def test_an_ensemble_of_a_model_with_itself_is_that_model(model, model_directory):
    ((single,),), ((twice,),) = (
        model.search(["abc"]),
        seqloom.load(model_directory, model_directory).search(["abc"]),
    )
    assert (twice.text, twice.score) == (single.text, pytest.approx(single.score, abs=1e-5))
    with pytest.raises(SeqloomError, match="ensemble must share their output vocabulary"):
        seqloom.load(model_directory, FIXTURES / "format-1/lstm")


def test_tables_are_read_by_the_training_header_names(tmp_path, reversals):
    def write_table(name, header, rows):
        (tmp_path / name).write_text("\n".join(map(",".join, [header, *rows])), "utf-8")
        return tmp_path / name

    training = write_table("train.csv", ("English", "French"), reversals[50:250])
    swapped_rows = [(target, source) for source, target in reversals[:20]]
    swapped = write_table("test.csv", ("French", "English"), swapped_rows)
    options = {"epochs": 1, "threads": 1, "quiet": True}
    seqloom.train("translate", training, valid=swapped, out=tmp_path / "swapped", **options)
    seqloom.train("translate", training, valid=reversals[:20], out=tmp_path / "rows", **options)
    fingerprints = {
        json.loads((tmp_path / name / "training.json").read_bytes())["data"]
        for name in ("swapped", "rows")
    }
    assert len(fingerprints) == 1

    translator = seqloom.load(tmp_path / "swapped")
    sources, targets = map(list, zip(*reversals[:20], strict=True))
    expected = translator.evaluate(reversals[:20]).to_dict()
    assert translator.evaluate(swapped).to_dict() == expected
    assert translator.predict({"French": targets, "English": sources}) == translator.predict(
        sources
    )
