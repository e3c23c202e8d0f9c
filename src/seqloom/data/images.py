"""Read images with their EXIF orientation applied, in RGB, and on a white background."""

import math
import os
import struct
from io import BufferedReader
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import SeqloomError, check_extra
from seqloom.limits import MAX_IMAGE_PIXELS

Pixels = NDArray[np.uint8]  # [height, width, 3]

MAX_IMAGE_SIDE = 100_000  # Pillow allocates a pointer for each row

# Not all of Pillow's formats: some, such as EPS, run another program on the file.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_TILE_SIDE = 1_024
_REDUCING_GAP = 3  # box reduction stops at this multiple of the final size, as in `Image.resize`


def open_image_file(path: str) -> BufferedReader:
    if not os.path.isfile(path):
        raise SeqloomError(f"There is no file {path}.")
    try:
        return open(path, "rb")
    except OSError as error:
        raise SeqloomError(f"Cannot read {path}: {error.strerror}.") from error


def read_image(path: str, side: int, *, square: bool = True) -> Pixels:
    """Return the image resized to `side` x `side` or, unless `square`, scaled to fit in that."""
    from PIL import ExifTags, Image, ImageOps

    with open_image_file(path) as file:
        try:
            image = _open_image(file, path)
            image.draft("RGB", (side, side))  # a JPEG is then decoded at down to 1/8 of its size
            if image.width * image.height > MAX_IMAGE_PIXELS or max(image.size) > MAX_IMAGE_SIDE:
                raise Image.DecompressionBombError
            image.load()
            scale = side / max(image.size)
            width, height = (side if square else max(1, round(scale * x)) for x in image.size)
            resized = _resize_to_rgb(image, width, height)
            orientation = ExifTags.Base.Orientation
            resized.getexif()[orientation] = image.getexif().get(orientation, 1)
            return np.asarray(ImageOps.exif_transpose(resized))
        except SeqloomError:
            raise
        except Image.DecompressionBombError as error:
            raise SeqloomError(
                f"{path} is too large: over {MAX_IMAGE_PIXELS:,} pixels, "
                f"or {MAX_IMAGE_SIDE:,} on a side."
            ) from error
        except (
            OSError,
            ValueError,
            SyntaxError,
            EOFError,
            RuntimeError,
            IndexError,
            TypeError,
            struct.error,
        ) as error:
            raise SeqloomError(f"{path} is damaged: {str(error).strip().rstrip('.')}.") from error


def _open_image(file: BufferedReader, path: str) -> Any:
    """Read the header of `file` with the Pillow plugin that accepts its format.

    `Image.open` would apply Pillow's process-wide size limit, even to a JPEG that is decoded small.
    """
    from PIL import Image

    Image.init()
    prefix = file.read(16)
    file.seek(0)
    for factory, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if accepts and accepts(prefix) is True:
            try:
                return factory(file, "")
            except SyntaxError:
                if prefix[4:8] != b"ftyp":  # AVIF and HEIC share the brand mif1
                    raise
                file.seek(0)
    if prefix[4:8] == b"ftyp":
        check_extra("image", f"Reading {path}", "pillow_heif")
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)  # type: ignore[no-untyped-call]
    raise SeqloomError(f"{path} is not a {', '.join(_FORMATS)} or HEIC image; convert it to one.")


def _resize_to_rgb(image: Any, width: int, height: int) -> Any:
    """Convert and downscale `image` by tiles, so that no second full-size image is allocated."""
    from PIL import Image

    x_factor = max(1, image.width // (_REDUCING_GAP * width))
    y_factor = max(1, image.height // (_REDUCING_GAP * height))
    tile_width, tile_height = (f * math.ceil(_TILE_SIDE / f) for f in (x_factor, y_factor))
    boxes = [
        (left, top, min(left + tile_width, image.width), min(top + tile_height, image.height))
        for top, left in product(
            range(0, image.height, tile_height), range(0, image.width, tile_width)
        )
    ]
    value_range = None
    if image.mode in ("I", "F"):  # these have no set range, so a viewer stretches them
        tiles = (_read_values(image.crop(box)) for box in boxes)
        extrema = np.array([(tile.min(), tile.max()) for tile in tiles])
        value_range = extrema.min(), extrema.max()
    exact_size = image.width / x_factor, image.height / y_factor
    reduced = Image.new("RGB", (math.ceil(exact_size[0]), math.ceil(exact_size[1])))
    for box in boxes:
        tile = _convert_to_rgb(image.crop(box), value_range).reduce((x_factor, y_factor))
        reduced.paste(tile, (box[0] // x_factor, box[1] // y_factor))
    return reduced.resize((width, height), Image.Resampling.BICUBIC, (0, 0, *exact_size))


def _read_values(tile: Any) -> NDArray[np.float32]:
    return np.nan_to_num(np.asarray(tile, np.float32))


def _convert_to_rgb(tile: Any, value_range: tuple[float, float] | None) -> Any:
    from PIL import Image

    if tile.mode.startswith("I;16"):  # which `convert` would clip to white
        tile = Image.fromarray((np.asarray(tile) >> 8).astype(np.uint8))
    elif value_range:
        low, high = value_range
        tile = Image.fromarray(255 * (_read_values(tile) - low) / ((high - low) or 1))
    if tile.has_transparency_data:
        tile = Image.alpha_composite(Image.new("RGBA", tile.size, "white"), tile.convert("RGBA"))
    return tile.convert("RGB")
