"""Read the inputs of a prediction: lines of text, or columns of a table."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from seqloom.audio.recording import Recording, is_single_recording, open_recordings
from seqloom.audio.segments import Segment, create_segments
from seqloom.data.corpora.examples import warn_skipped
from seqloom.data.manifests import RECORDINGS, Modality, expand_directories, locate_manifest_files
from seqloom.data.options import TableOptions
from seqloom.data.readers import READERS, create_reader, has_table_suffix
from seqloom.data.readers.python import PythonReader, has_named_columns
from seqloom.data.schemas import CAPTIONS, SPEECH, Schema
from seqloom.data.speech import get_table_columns, read_corpus
from seqloom.data.tables import Table, read_table
from seqloom.data.text import STANDARD_INPUT, InputFile
from seqloom.errors import SeqloomError, format_count
from seqloom.files import StrPath

logger = logging.getLogger(__name__)


def open_input(path: str, options: TableOptions) -> InputFile:
    """Open a file of inputs, or standard input."""
    if path != STANDARD_INPUT and not os.path.exists(path):
        raise SeqloomError(
            f"There is no file {path}. To give the text itself, send it to standard input."
        )
    return InputFile(path, options.encoding)


def read_input_table(
    file: InputFile,
    options: TableOptions,
    schema: Schema,
    trained_on: str | None,
    training_names: Sequence[str] = (),
) -> Table:
    """Read one input for each line or row of `file`, including blank lines and rows."""
    if file.is_plain_text(options, READERS):
        lines = list(file.iterate_lines())  # not normalised, as spans have offsets into them
        return Table(list(range(1, len(lines) + 1)), [lines], {}, "one input on each line")
    options = options.with_training_names(training_names)
    reader = create_reader(file, options)
    table = read_table(reader, options, schema, with_output=False, trained_on=trained_on)
    input_count = format_count(len(table.row_numbers), "input")
    logger.info(f"Read {input_count} from {reader.origin} ({table.description}).")
    return table


def list_inputs(
    inputs: Iterable[Any],
    schema: Schema,
    trained_on: str | None,
    training_names: Sequence[str] = (),
) -> list[Any]:
    """Return the items of `inputs` or, if it is a table in memory, its input column."""
    if isinstance(inputs, list) or not has_named_columns(inputs):
        inputs = list(inputs)
        if not inputs or not all(isinstance(item, Mapping) for item in inputs):
            return inputs
    reader, options = PythonReader(inputs), TableOptions().with_training_names(training_names)
    table = read_table(reader, options, schema, with_output=False, trained_on=trained_on)
    if schema is SPEECH:
        return [segment.name for segment in create_segments(table.columns[0], table.extra_columns)]
    return table.columns[0]


def list_recordings(inputs: Any, trained_on: str | None) -> list[Recording]:
    """Return the recordings in `inputs`: a list, or an in-memory table of files and segments."""
    if is_single_recording(inputs) or isinstance(inputs, np.ndarray):
        return open_recordings(inputs)
    return open_recordings(list_inputs(inputs, SPEECH, get_table_columns(trained_on)))


def read_paths(
    inputs: Iterable[StrPath],
    modality: Modality,
    options: TableOptions,
    trained_on: str | None = None,
) -> list[str]:
    """Return the files or segments in `inputs`: files, directories, manifests and .txt lists."""
    names = []
    has_table_options = options.columns or options.header or options.delimiter
    for path in [os.fspath(item) for item in inputs]:
        is_list = has_table_options or has_table_suffix(path) or path.lower().endswith(".txt")
        if modality.matches_suffix(Segment.parse_name(path).path) or os.path.isdir(path):
            names.append(path)
        elif modality is RECORDINGS and (
            corpus := read_corpus(path, options, trained_on, with_text=False)
        ):
            names += _name_segments([example.segment for example in corpus.examples])
        elif is_list or path == STANDARD_INPUT:
            schema = SPEECH if modality is RECORDINGS else CAPTIONS
            file = open_input(path, options)
            table = read_input_table(file, options, schema, get_table_columns(trained_on))
            cells = [cell.strip() for cell in table.columns[0]]
            manifest = None if path == STANDARD_INPUT else path
            located = iter(locate_manifest_files(list(filter(None, cells)), manifest, modality)[1])
            paths = [cell and next(located) for cell in cells]
            names += _name_segments(
                [s for s in create_segments(paths, table.extra_columns) if s.path]
            )
        else:
            names.append(path)
    return expand_directories(names, modality)


def _name_segments(segments: list[Segment]) -> list[str]:
    invalid_paths = [segment.path for segment in segments if not segment.is_valid]
    warn_skipped(invalid_paths, "segment", "without a start and a later end")
    return [segment.name for segment in segments if segment.is_valid]
