"""Caption generated images of two shapes, and plot the attention for each word."""

import shlex

import numpy as np
from matplotlib.figure import Figure

import seqloom
from seqloom.data.images import read_image
from seqloom.data.shapes import CELL_PIXELS, CELLS, Scene, draw_scenes
from seqloom.demos import DemoContext
from seqloom.inference.generator import Prediction
from seqloom.report.pictures import save_figure

_TRAINING_SIZE, _TEST_SIZE, _EPOCHS = 3_000, 100, 15
# The shape that each word index describes, as in "a red circle above a blue square".
_SHAPE_BY_WORD_INDEX = {1: 0, 2: 0, 5: 1, 6: 1}
_SETTINGS = {"width": 64, "networks": 1, "dropout": 0.0, "attention_penalty": 0.0}


def run_demo(context: DemoContext) -> None:
    directory = context.output_directory
    scenes = draw_scenes(directory / "pictures", _TRAINING_SIZE + _TEST_SIZE, seed=0)
    rows, test_scenes = [scene[:2] for scene in scenes], scenes[:_TEST_SIZE]
    print(
        f"Learning from the pixels of {_TRAINING_SIZE:,} pictures such as: {rows[0][1]}", flush=True
    )
    options = {"backbone": "pixels", "target_units": "symbols", "epochs": _EPOCHS} | _SETTINGS
    model = context.train_model("caption", rows[_TEST_SIZE:], "model", **options)

    result = model.evaluate(rows[:_TEST_SIZE], attention=True)
    correct = [
        (scene, case.output)
        for scene, case in zip(test_scenes, result.cases, strict=True)
        if case.is_correct
    ]
    print(f"\nExactly right for {len(correct)} of {_TEST_SIZE} unseen pictures.")
    if correct:
        weights = [
            output.attention[word, scene.cells[shape]]
            for scene, output in correct
            for word, shape in _SHAPE_BY_WORD_INDEX.items()
        ]
        print(
            f"While it names a colour or a shape, {np.mean(weights):.0%} of its attention is on "
            f"that shape's cell, one of {CELLS**2}."
        )
        save_figure(_plot_attention(correct[:3]), directory / "attention.png")
    seqloom.write_report(result, directory / "gallery.html")
    print(f"See {directory / 'attention.png'} and {directory / 'gallery.html'}")
    print(f"\nNext, try:\n  seqloom predict {shlex.join([str(directory / 'model'), rows[0][0]])}")


def _plot_attention(examples: list[tuple[Scene, Prediction]]) -> Figure:
    figure = Figure(figsize=(10, 1.7 * len(examples)), layout="constrained")
    rows = figure.subplots(len(examples), len(examples[0][1].tokens), squeeze=False)
    for row, (scene, output) in zip(rows, examples, strict=True):
        assert output.attention is not None
        for axes, word, weights in zip(row, output.tokens, output.attention, strict=False):
            mask = np.kron(weights.reshape(CELLS, CELLS), np.ones((CELL_PIXELS, CELL_PIXELS)))
            image = read_image(scene.path, len(mask)) / 255
            axes.imshow(image * (0.35 + 0.65 * mask[:, :, None] / mask.max()))
            axes.set(title=word, xticks=[], yticks=[])
    return figure
