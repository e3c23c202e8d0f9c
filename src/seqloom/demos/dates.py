"""Train a model that converts free-form dates to YYYY-MM-DD."""

import shlex

from rich.console import Console

import seqloom
from seqloom.data.dates import FORMATS, generate_dates
from seqloom.demos import DemoContext
from seqloom.report.attention import format_heat_map, save_heat_map

_TRAINING_LINES, _TEST_LINES = 20_000, 1_000
_MINUTES = 0.6


def run_demo(context: DemoContext) -> None:
    directory = context.output_directory
    pairs = generate_dates(_TRAINING_LINES + _TEST_LINES, seed=1)
    training_pairs, test_pairs = pairs[:_TRAINING_LINES], pairs[_TRAINING_LINES:]
    print(f"Learning to read dates in {len(FORMATS)} formats, one to three a line.", flush=True)
    model = seqloom.train(
        "translate",
        training_pairs,
        out=directory,
        minutes=_MINUTES if context.minutes is None else context.minutes,
        started=context.start_time,
        device=context.device,
        threads=context.threads,
    )

    rows = [(text, reference, reference.count(" and ") + 1) for text, reference in test_pairs]
    examples = []
    for date_count in (1, 2, 3):
        examples += [text for text, _, count in rows if count == date_count][:2]
    print("\nLines that the model has not seen:")
    for text, output in zip(examples, model.predict(examples), strict=True):
        print(f"  {text}\n      -> {output}")
    result = model.evaluate(rows, by="3")
    print(f"\nExactly right on {result.inputs:,} unseen lines: {result['exact']:.1f}%")
    for name, group in result.groups.items():
        print(f"  dates a line: {name}  {group['exact']:5.1f}% of {group.inputs}")

    short_output, long_output = (
        model.search([text], attention=True)[0][0] for text in examples[1:3]
    )
    print("\nWhere it looked in the input (across) to write each character (down):")
    Console().print(format_heat_map(short_output), soft_wrap=True)
    save_heat_map(long_output, directory / "attention.png")
    print(f"A longer example is drawn in {directory / 'attention.png'}")
    print(
        f'\nNext, try:\n  echo "the 3rd of May 1999" | '
        f"seqloom predict {shlex.quote(str(directory))}"
    )
    print("  seqloom train translate YOUR_FILE.tsv --out my-model --minutes 2")
