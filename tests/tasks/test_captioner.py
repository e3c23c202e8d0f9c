"""Check image captioning on generated shapes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import seqloom
from seqloom import SeqloomError, SeqloomWarning
from seqloom.config import NetworkConfig
from seqloom.data.images import read_image
from seqloom.data.shapes import draw_scenes
from seqloom.data.tokenizer import END, PAD
from seqloom.nn.caption import CaptionNetwork
from seqloom.nn.decoder import shift_right
from seqloom.tasks.caption.backbone import Backbone, _load_network
from seqloom.tasks.caption.scores import normalize_caption

FAST_OPTIONS = {"width": 16, "epochs": 1, "networks": 1, "threads": 1, "quiet": True}
COLOURS = ["red", "green", "blue", "yellow"]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    directory = tmp_path_factory.mktemp("squares")
    pairs = []
    for number in range(64):
        image = Image.new("RGB", (80, 80 + number), "white")
        image.paste(colour := COLOURS[number % 4], (x := 20 * (number // 4 % 4), 0, x + 20, 20))
        image.save(path := directory / f"{number}.png")
        pairs += [(str(path), f"a {colour} square"), (str(path), f"A {colour} square, on white.")]
    return pairs


@pytest.fixture(scope="module")
def caption_directory(rows, tmp_path_factory):
    options = FAST_OPTIONS | {"width": 32, "epochs": 15, "dropout": 0.0, "learning_rate": 0.01}
    out = tmp_path_factory.mktemp("caption")
    seqloom.train(
        "caption", rows[16:], out=out, backbone="pixels", target_units="symbols", **options
    )
    return out


def test_predict_captions_images_and_skips_unreadable_files(
    caption_directory, rows, command, tmp_path
):
    for number in range(4):
        shutil.copy(rows[2 * number][0], tmp_path / f"{number}.jpg")  # a wrong suffix
    (tmp_path / "cut.png").write_bytes(Path(rows[0][0]).read_bytes()[:100])
    for number in range(5):
        (tmp_path / f"{number}.heic").write_bytes(b"unreadable")
    status, output, messages = command("predict", caption_directory, tmp_path)
    assert [line.split()[2] for line in output.splitlines()] == COLOURS
    assert (status, "cut.png is damaged" in messages) == (0, True)
    with pytest.raises(SeqloomError, match="no file"):
        seqloom.load(caption_directory).predict(tmp_path / "absent.png")


def test_evaluation_and_diagnosis_produce_scores_and_a_gallery(
    caption_directory, rows, browser, tmp_path
):
    model = seqloom.load(caption_directory, threads=1)
    data = [*rows[:16], (rows[0][0], "<i>red</i>")]
    result = model.evaluate(data, attention=True)
    assert (result.inputs, result["bleu-3"], result["rouge-l"]) == pytest.approx((8, 100, 100))
    assert result["distinct"] >= 50
    diagnosis = model.diagnose([(rows[0][0], "a blue square")], sweep=False, exact=True)
    assert diagnosis.to_dict()["verdicts"]["model"] == 1
    seqloom.write_report(diagnosis, tmp_path / "diagnosis.html")
    seqloom.write_report(result, page := tmp_path / "page.html")
    browser.get(page.as_uri())
    browser.execute_script(
        "document.querySelector('.gallery button').dispatchEvent(new Event('focus'))"
    )
    assert browser.execute_script("return document.querySelector('canvas').width") == 4
    assert (browser.find_elements("tag name", "i"), browser.get_log("browser")) == ([], [])


@pytest.mark.parametrize("architecture", ["resnet", "vit"])
def test_features_are_cached_and_a_changed_backbone_is_rejected(
    architecture, rows, tmp_path, monkeypatch
):
    def save_backbone():
        if architecture == "resnet":
            config = transformers.ResNetConfig(
                embedding_size=4, hidden_sizes=[8] * 4, depths=[1] * 4
            )
        else:
            sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
            config = transformers.ViTConfig(hidden_size=8, image_size=48, **sizes)
        transformers.AutoModelForImageClassification.from_config(config).save_pretrained(
            tmp_path / "b"
        )

    save_backbone()
    options = FAST_OPTIONS | {
        "backbone": str(tmp_path / "b"),
        "attention": "none" if architecture == "vit" else None,
    }
    model = seqloom.train("caption", rows[:16], out=tmp_path / "m", **options)
    assert model.spec.backbone.shape == (50 if architecture == "resnet" else 10, 8)
    with monkeypatch.context() as patch:
        patch.setattr("seqloom.tasks.caption.features.read_image", None)
        copy = shutil.copy(rows[0][0], tmp_path / "copy.png")
        seqloom.train("caption", [*rows[:16], (str(copy), "a")], out=tmp_path / "again", **options)
    save_backbone()
    _load_network.cache_clear()
    with pytest.raises(SeqloomError, match="has changed"):
        model.predict(rows[0][0])


def test_grid_cells_are_in_row_major_order(tmp_path):
    (scene,) = draw_scenes(tmp_path, 1, seed=3)
    backbone = Backbone.from_name("pixels", cpu := torch.device("cpu"))
    features = backbone.compute_features(read_image(scene.path, backbone.side)[None].copy(), cpu)[
        0, 1:
    ]
    assert np.flatnonzero(features.mean(1) < 0.8).tolist() == scene.cells


def test_attention_penalty_equals_the_squared_coverage_error():
    network = CaptionNetwork(4, 3, NetworkConfig(width=8), 9)
    encoder_output, targets = (
        network.encoder(torch.randn(2, 5, 3)),
        torch.tensor([[5, 6, END], [7, END, PAD]]),
    )
    inputs, state, coverage = (
        shift_right(targets),
        network.decoder.initialize_state(encoder_output),
        0,
    )
    for step in range(3):
        _, attention, state = network.decoder.compute_step(
            inputs[:, step, None].clone(), state, with_attention=True
        )
        coverage = coverage + attention[:, 0] * (targets[:, step, None] != PAD)
    plain_loss, penalised = (
        network.decoder.compute_loss(encoder_output, inputs, targets, 0, x) for x in (0, 2)
    )
    assert (penalised - plain_loss).item() == pytest.approx(
        2 * (1 - coverage).square().sum().item(), abs=1e-4
    )


def test_training_warns_and_continues_if_the_cache_is_unwritable(rows, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQLOOM_CACHE", rows[0][0])
    with pytest.warns(SeqloomWarning, match="SEQLOOM_CACHE"):
        seqloom.train("caption", rows[:16], out=tmp_path, backbone="pixels", **FAST_OPTIONS)


def test_captions_are_lowercased_and_stripped_of_punctuation():
    assert normalize_caption("A man's T-shirt, at 3.5 m.") == "a man 's t-shirt at 3.5 m"
    assert normalize_caption("两只dog。") == "两 只 dog"
