"""Hugging Face models, against transformers' own search and loss."""

import json

import pytest
import tokenizers
import torch
import transformers

import seqloom
from seqloom import SeqloomError, SeqloomWarning

WORDS = ["<s>", "<pad>", "</s>", "<unk>", *"abcdefghijkl"]
TEXTS = ["a b c", "l", "d d e f g h i", "k a"]
SIZES = {"vocab_size": len(WORDS), "d_model": 16, "pad_token_id": 1, "eos_token_id": 2}


@pytest.fixture(scope="module", params=["t5", "bart"])
def tiny_model(request, tmp_path_factory):
    """Return the name, network and tokenizer of a random model. BART's has logits processors."""
    torch.manual_seed(3)
    if request.param == "t5":
        config = transformers.T5Config(
            **SIZES, d_kv=4, d_ff=16, num_layers=2, decoder_start_token_id=1, initializer_factor=3.0
        )
    else:
        layers = {"encoder_layers": 1, "decoder_layers": 2, "decoder_ffn_dim": 16}
        config = transformers.BartConfig(**SIZES, **layers, init_std=0.5, forced_eos_token_id=None)
    network = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if request.param == "bart":
        rules = {"forced_bos_token_id": 0, "no_repeat_ngram_size": 2, "min_length": 4}
        network.generation_config.update(**rules, bad_words_ids=[[1], [3]])
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 2)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
    )
    directory = tmp_path_factory.mktemp(request.param)
    network.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return f"hf:{directory}", network, tokenizer


def generate_greedily(network, tokenizer, text, max_tokens):
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    return network.generate(ids, num_beams=1, do_sample=False, max_new_tokens=max_tokens)[
        0, 1:
    ].tolist()


@pytest.mark.filterwarnings("ignore:The model did not end")
def test_greedy_output_equals_that_of_transformers(tiny_model):
    name, network, tokenizer = tiny_model
    predictions = seqloom.load(name, prefix="j ").search(TEXTS, beam=1)
    for text, (best,) in zip(TEXTS, predictions, strict=True):
        expected = generate_greedily(network, tokenizer, f"j {text}", len(best.token_log_probs))
        assert [WORDS[i] for i in expected] == (
            best.tokens if best.cut_off else [*best.tokens, "</s>"]
        )


@pytest.mark.filterwarnings("ignore:The model did not end")
def test_search_and_forced_scoring_agree(tiny_model):
    model = seqloom.load(tiny_model[0])
    for text, predictions in zip(TEXTS, model.search(TEXTS, nbest=4, attention=True), strict=True):
        forced = model.score([text] * len(predictions), predictions)
        assert [prediction.score for prediction in forced] == pytest.approx(
            [prediction.score for prediction in predictions], abs=1e-3
        )
        assert predictions[0].attention.shape == (
            len(predictions[0].token_log_probs),
            len(text.split()) + 1,
        )


@pytest.mark.filterwarnings("ignore:The model did not end")
def test_exact_search_can_return_to_earlier_states(tiny_model):
    model = seqloom.load(tiny_model[0])
    settings = model.spec.config.update({"alpha": 0}).search
    results = model.generator.search_exactly(TEXTS, [-1e9] * len(TEXTS), settings, max_nodes=100)
    predictions = [best for best, _ in results]
    forced = model.score(TEXTS, predictions, alpha=0)
    assert [prediction.score for prediction in forced] == pytest.approx(
        [prediction.score for prediction in predictions], abs=1e-3
    )


def test_a_mistyped_path_is_never_a_download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", pytest.fail)
    (tmp_path / "models").mkdir()
    for name in ["google-t5/t5-small", "hf:./t5", "hf:models/t5", f"hf:{tmp_path}/t5", "hf:"]:
        with pytest.raises(SeqloomError, match=r"no such directory|no model directory"):
            seqloom.load(name)


def test_predict_and_diagnose_agree_with_transformers_on_t5(command, real_data, tmp_path):
    """Download the model, and so run only with the other tests on real data."""
    name, prefix = "google-t5/t5-small", "translate English to French: "
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = ["A dog runs on the beach.", "Two men are cooking."]
    expected = [generate_greedily(network, tokenizer, prefix + text, 40) for text in texts]
    flags = ["--prefix", prefix, "--beam", 1]
    output = command("predict", f"hf:{name}", *flags, stdin="\n".join(texts).encode())[1]
    assert output.splitlines() == tokenizer.batch_decode(expected, skip_special_tokens=True)

    (data := tmp_path / "test.tsv").write_text(
        f"{texts[0]}\tUn 犬\n{texts[1]}\tUn chat.\n", "utf-8"
    )
    diagnosis = json.loads(
        command("diagnose", f"hf:{name}", data, *flags, "--no-sweep", "--json")[1]
    )
    assert [mistake["verdict"] for mistake in diagnosis["mistakes"]] == ["unwritable", "model"]
    inputs = tokenizer(prefix + texts[1], text_target="Un chat.", return_tensors="pt")
    length = inputs["labels"].shape[1]
    score = -network(**inputs).loss.item() * length / length**0.7
    assert diagnosis["mistakes"][1]["reference_score"] == pytest.approx(score, abs=1e-3)
    with pytest.warns(SeqloomWarning, match="U\\+72AC"):
        seqloom.load(f"hf:{name}", prefix=prefix).predict("A 犬.", beam=1)
