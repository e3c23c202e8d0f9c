"""Generate images of two coloured shapes, with their captions."""

import random
from pathlib import Path
from typing import NamedTuple

CELLS, CELL_PIXELS = 4, 32

_COLOURS = {"red": "#d62728", "green": "#2ca02c", "blue": "#1f5fd4", "yellow": "#e6c200"}
_SHAPES = "circle", "square", "triangle"


class Scene(NamedTuple):
    path: str
    caption: str
    cells: list[int]  # the row-major grid index of each shape, in caption order


def draw_scenes(directory: Path, count: int, seed: int) -> list[Scene]:
    """Write `count` PNG images to `directory`, and return their paths and captions."""
    from PIL import Image, ImageDraw

    directory.mkdir(parents=True, exist_ok=True)
    rng, scenes = random.Random(seed), []
    for number in range(count):
        image = Image.new("RGB", (CELLS * CELL_PIXELS,) * 2, "white")
        canvas, names, cells = ImageDraw.Draw(image), [], []
        for row in sorted(rng.sample(range(CELLS), 2)):
            column, shape = rng.randrange(CELLS), rng.choice(_SHAPES)
            colour, radius = rng.choice(list(_COLOURS)), rng.randint(11, 13)
            x, y = ((index + 0.5) * CELL_PIXELS + rng.randint(-2, 2) for index in (column, row))
            box = x - radius, y - radius, x + radius, y + radius
            if shape == "triangle":
                canvas.polygon([(x, box[1]), (box[0], box[3]), box[2:]], _COLOURS[colour])
            else:
                (canvas.ellipse if shape == "circle" else canvas.rectangle)(box, _COLOURS[colour])
            names.append(f"a {colour} {shape}")
            cells.append(row * CELLS + column)
        image.save(path := directory / f"{number}.png")
        scenes.append(Scene(str(path), " above ".join(names), cells))
    return scenes
