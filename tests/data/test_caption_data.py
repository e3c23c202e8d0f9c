"""Reading images, caption files and the feature store."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from seqloom import SeqloomError
from seqloom.data.captions import read_captions
from seqloom.data.feature_store import FeatureStore
from seqloom.data.images import read_image
from seqloom.data.options import TableOptions


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "I;16", "F", "RGBA", "LA", "rotated"])
def test_image_modes_and_orientations_decode_to_the_same_pixels(mode, tmp_path):
    grey = np.full((64, 64), 255, np.uint8)
    grey[:32, :16] = 102
    image, path, options = Image.fromarray(grey), tmp_path / "a.png", {}
    if mode == "I;16":
        image = Image.fromarray(grey.astype(np.uint16) * 257)
    elif mode == "F":
        grey[0, 0] = 0
        image, options = Image.fromarray(grey / np.float32(255)), {"format": "TIFF"}
    elif mode in ("RGBA", "LA"):  # black, but transparent, where the viewer shows white
        image = Image.fromarray(
            np.stack([grey % 255, 255 * (grey < 255).astype(np.uint8)], 2)
        ).convert(mode)
    elif mode == "rotated":
        (exif := Image.Exif())[0x112] = 6
        image, options = image.rotate(90), {"exif": exif, "format": "JPEG"}
    else:
        image, options = image.convert(mode), {"format": "JPEG"} if mode == "CMYK" else {}
    image.save(path, **options)
    assert np.abs(read_image(str(path), 64) - grey[:, :, None].astype(int)).mean() < 1.5


def test_an_oversized_image_is_rejected_unless_it_can_be_decoded_small(tmp_path, monkeypatch):
    monkeypatch.setattr("seqloom.data.images.MAX_IMAGE_PIXELS", 20_000)
    for name in ("a.png", "a.jpg"):
        Image.new("RGB", (800, 600)).save(tmp_path / name)
    assert read_image(str(tmp_path / "a.jpg"), 48).shape == (48, 48, 3)
    with pytest.raises(SeqloomError, match="too large"):
        read_image(str(tmp_path / "a.png"), 48)


def test_coco_and_flickr_files_give_the_same_pairs(tmp_path):
    for name in ("annotations", "val2017", "Flicker8k_Dataset"):
        (tmp_path / name).mkdir()
        if name != "annotations":
            (tmp_path / name / "x.jpg").write_bytes(b"")
    texts = ['A "dog" runs .', "Two, dogs"]
    annotations = [{"image_id": 7, "caption": f"{text}\n"} for text in texts]
    document = {"images": [{"id": 7, "file_name": "x.jpg"}], "annotations": annotations}
    (coco := tmp_path / "annotations/captions_val2017.json").write_text(
        json.dumps(document), "utf-8-sig"
    )
    (flickr := tmp_path / "Flickr8k.token.txt").write_text(
        "".join(f"x.jpg#{n}\t{t}\r\n" for n, t in enumerate(texts))
    )
    for path, directory_name in ((coco, "val2017"), (flickr, "Flicker8k_Dataset")):
        pairs = read_captions(path, TableOptions())
        assert pairs.targets == texts
        assert {Path(source).resolve() for source in pairs.sources} == {
            tmp_path / directory_name / "x.jpg"
        }


def test_fingerprint_depends_on_image_files_and_not_on_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/a.png").write_bytes(b"1")
    (table := tmp_path / "captions.tsv").write_text("a.png\ta dog\n")
    monkeypatch.chdir(tmp_path)
    first = read_captions(table, TableOptions()).compute_fingerprint()
    assert read_captions(table.name, TableOptions()).compute_fingerprint() == first
    (tmp_path / "images/a.png").write_bytes(b"22")
    assert read_captions(table, TableOptions()).compute_fingerprint() != first


def test_store_tolerates_a_truncated_record_and_a_second_writer(tmp_path):
    first, second = (FeatureStore(tmp_path / "store", (2,)) for _ in range(2))
    a, b, c = (bytes([n]) + bytes(15) for n in (1, 2, 3))
    first.add_arrays([a], np.array([[1, 2]]))
    with (tmp_path / "store").open("ab") as file:
        file.write(b"torn")
    second.add_arrays([b], np.array([[3, 4]]))
    first.add_arrays([c], np.array([[5, 6]]))
    assert FeatureStore(tmp_path / "store", (2,)).get_arrays([c, a, b]).tolist() == [
        [5, 6],
        [1, 2],
        [3, 4],
    ]
    assert first.get_arrays([b, c]).tolist() == [[3, 4], [5, 6]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF"])
def test_a_corrupt_file_gives_an_image_or_an_error_with_its_path(format, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "image"
    Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8)).save(path, format)
    original, outcomes = np.frombuffer(path.read_bytes(), np.uint8), set()
    for trial in range(30):
        content = (
            original[: rng.integers(1, len(original))].copy() if trial % 2 else original.copy()
        )
        content[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        path.write_bytes(content.tobytes())
        try:
            outcomes.add(read_image(str(path), 16).shape)
        except SeqloomError as error:
            outcomes.add(str(path) in str(error))
    assert {True} <= outcomes <= {True, (16, 16, 3)}


def test_random_captions_round_trip_through_coco_json(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list('aé"#,\\{猫'), 6)) for _ in range(50)]
    image_ids = rng.integers(5, size=50).tolist()
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(5)]
    annotations = [
        {"image_id": n, "caption": text} for n, text in zip(image_ids, texts, strict=True)
    ]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"annotations": annotations, "images": images})
    )
    pairs = read_captions(path, TableOptions())
    assert (pairs.get_relative_sources(), pairs.targets) == ([f"{n}.jpg" for n in image_ids], texts)
