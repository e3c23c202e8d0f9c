"""Compare date normalisation with and without attention, and measure the attention weights."""

from collections import defaultdict

import numpy as np

from seqloom.data.dates import DatedLine, generate_dated_lines
from seqloom.demos import DemoContext
from seqloom.inference.generator import Prediction
from seqloom.report.attention import save_heat_map

_TRAINING_LINES, _VALIDATION_LINES, _TEST_LINES, _EPOCHS = 6_000, 100, 900, 6
_WIDTHS = {"additive": 48, "none": 50}  # for approximately equal parameter counts
_FIELDS = ("year", "month", "day")


def run_demo(context: DemoContext) -> None:
    lines = generate_dated_lines(_TEST_LINES + _VALIDATION_LINES + _TRAINING_LINES, seed=1)
    rows = [(line.text, line.iso, line.iso.count(" and ") + 1) for line in lines]
    test_rows, training_rows = rows[:_TEST_LINES], rows[_TEST_LINES:]
    print(f"Two small GRU models learn from {_TRAINING_LINES:,} lines of one to three dates.")
    print(f"  {rows[0][0]}\n      -> {rows[0][1]}")
    print(f"\nExactly right, of {_TEST_LINES} unseen lines:")
    print("  attention  weights  one date  two dates  three dates", flush=True)
    models = {}
    for attention, width in _WIDTHS.items():
        models[attention] = model = context.train_model(
            "translate",
            training_rows[_VALIDATION_LINES:],
            f"attention-{attention}",
            valid=training_rows[:_VALIDATION_LINES],
            architecture="gru",
            attention=attention,
            width=width,
            encoder_layers=1,
            decoder_layers=1,
            epochs=_EPOCHS,
            batch_tokens=1_800,
            learning_rate=0.02,
            dropout=0.1,
            copy=False,
            networks=1,
            threads=1,  # these matrices are too small to benefit from more threads
        )
        scores = [group["exact"] for group in model.evaluate(test_rows, by="3").groups.values()]
        cells = "{:7,}  {:7.1f}%  {:8.1f}%  {:10.1f}%".format(model.parameter_count, *scores)
        print(f"  {attention:9}  {cells}", flush=True)
    print("With no attention, the whole line has to fit through one vector.")

    nbest_lists = models["additive"].search([row[0] for row in test_rows], attention=True)
    print("\nWhile it writes a field, the share of the attention on that same date's:")
    print("  writing  " + "".join(f"{name:>9}" for name in (*_FIELDS, "weekday")))
    for field, fractions in _average_attention_by_field(
        lines[:_TEST_LINES], [best for (best,) in nbest_lists]
    ).items():
        print(f"  {field:9}" + "".join(f"{fraction:9.1%}" for fraction in fractions))
    image_path = context.output_directory / "attention.png"
    save_heat_map(
        next(best for (best,), row in zip(nbest_lists, test_rows, strict=True) if row[2] == 2),
        image_path,
    )
    print(f"An example is drawn in {image_path}")


def _average_attention_by_field(
    lines: list[DatedLine], outputs: list[Prediction]
) -> dict[str, list[float]]:
    """Return the mean attention weight on each input field, keyed by output field."""
    weights = defaultdict(list)
    for line, output in zip(lines, outputs, strict=True):
        if output.text == line.iso:  # the field offsets apply only to a correct output
            assert output.attention is not None
            for (date, field), rows in line.iso_fields.items():
                spans = (line.fields.get((date, name), slice(0)) for name in (*_FIELDS, "weekday"))
                weights[field].append(
                    [output.attention[rows, span].sum(1).mean() for span in spans]
                )
    return {field: np.mean(fractions, axis=0).tolist() for field, fractions in weights.items()}
