"""Implement `seqloom predict`."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Literal

from cyclopts import Parameter

from seqloom.cli.options import Flag, Hardware, Search, Table, load_model
from seqloom.data.options import TableOptions
from seqloom.data.text import STANDARD_INPUT, decode_text
from seqloom.errors import SeqloomError

logger = logging.getLogger(__name__)


def predict(
    model: str,
    inputs: Annotated[list[str] | None, Parameter(name="INPUT")] = None,
    /,
    *,
    nbest: int = 1,
    temperature: float | None = None,
    samples: int | None = None,
    seed: int | None = None,
    json: Flag = False,
    attention: Flag = False,
    subtitles: Literal["srt", "vtt"] | None = None,
    search: Search = Search(),
    table: Table = TableOptions(),
    hardware: Hardware = Hardware(),
) -> None:
    """Print a model's output for each input, one per line.

    Args:
        model: A model directory, or hf:NAME for a Hugging Face model.
        inputs: Files with one input per line, or tables with --columns. Recordings or images, or
            directories of them. By default, standard input.
        nbest: Print up to this many outputs or labels per input, best first, tab-separated.
        temperature: The sampling temperature; below 1 reduces the variety. A language model
            continues each input, or the --prefix.
        samples: Sample this many outputs for each input.
        seed: The random seed for sampling.
        json: Print a JSON object for each input, with scores, probabilities or spans.
        attention: Print JSON that also contains the attention weights.
        subtitles: For speech, print one recording's subtitles in this format.
    """
    from seqloom.tasks.predictor import PredictOptions

    options = PredictOptions(
        beam=search.beam,
        alpha=search.alpha,
        nbest=nbest,
        attention=attention,
        temperature=temperature,
        samples=samples,
        seed=seed,
        subtitles=subtitles,
        json=json,
    )
    predictor = load_model(model, search, hardware, is_sampling_allowed=True)
    predictor.validate_options(options)
    if search.prefix is not None and "prefix" in predictor.option_names:
        if inputs:
            raise SeqloomError("Give --prefix, or a file with a prefix a line, but not both.")
        _print_lines(
            predictor.predict_lines([search.prefix], replace(options, samples=samples or 1))
        )
    elif inputs or not sys.stdin.isatty() or (table.columns and not predictor.modality):
        _print_lines(predictor.predict_files(inputs or [STANDARD_INPUT], table, options))
    elif predictor.modality:
        raise SeqloomError(f"Give {predictor.modality.noun}s, or directories or tables of them.")
    else:
        logger.info("Type an input and press Enter. End with Ctrl-D.")
        for line in sys.stdin.buffer:
            try:
                text = decode_text(line, "The input", table.encoding).rstrip("\n")
                _print_lines(predictor.predict_lines([text], options))
            except SeqloomError as error:
                logger.info(error)
            sys.stdout.flush()


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
