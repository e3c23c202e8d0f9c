"""Implement `seqloom vectors similar`, `analogy`, `evaluate`, `plot` and `convert`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import seqloom
from seqloom.cli.options import Flag, print_json
from seqloom.cores import resolve_threads
from seqloom.data.text import decode_text, split_lines
from seqloom.errors import SeqloomError, format_count, warn
from seqloom.files import check_not_input

if TYPE_CHECKING:
    from seqloom.vectors import Neighbour, Vectors

# These repeat the library's types, so that --help does not import NumPy.
AnalogyMethod = Literal["add", "mul"]
VectorFormat = Literal["native", "binary", "text", "glove"]

logger = logging.getLogger(__name__)

_DEFAULT_PLOT_WORDS, _DEFAULT_EXPORT_WORDS = 100, 10_000


@Parameter(name="*", group="Reading vectors")
@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """These options control how a vector file is loaded.

    Attributes:
        limit: Read only this many leading words of the file.
        encoding: The text encoding of the vector file.
        threads: The thread count; by default, one for each available core.
    """

    limit: int | None = None
    encoding: str = "utf-8"
    threads: int | None = None

    @contextmanager
    def open_vectors(self, file: str, verify: bool = False) -> Iterator[Vectors]:
        from threadpoolctl import threadpool_limits

        threads = resolve_threads(self.threads)
        vectors = seqloom.Vectors.load(file, self.limit, encoding=self.encoding, verify=verify)
        with threadpool_limits(threads):
            yield vectors


def print_neighbours(
    file: str,
    /,
    *words: str,
    top: int = 10,
    json: Flag = False,
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Print each word's nearest words, one per line: word, neighbour and cosine.

    Args:
        file: A vector file.
        words: The query words. By default, each line of standard input.
        top: The number of neighbours.
        json: Print a JSON object for each word.
    """
    with load_options.open_vectors(file) as vectors:
        queries = _drop_unknown_queries(vectors, [[word] for word in words or _read_input_lines()])
        _print_answers(queries, vectors.similar_batch([word for (word,) in queries], top), json)


def print_analogies(
    file: str,
    /,
    *words: str,
    top: int = 10,
    method: AnalogyMethod = "add",
    allow_question_words: Flag = False,
    json: Flag = False,
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Complete "A is to B as C is to what?", a line for each answer: question, word and score.

    Args:
        file: A vector file.
        words: A, B and C, as in man king woman. By default, three on each line of standard input.
        top: The number of answers.
        method: 3CosAdd or 3CosMul.
        allow_question_words: Let A, B or C be the answer.
        json: Print a JSON object for each question.
    """
    from seqloom.vectors.word_lists import split_cells

    with load_options.open_vectors(file) as vectors:
        questions = [list(words)] if words else [split_cells(line) for line in _read_input_lines()]
        questions = _drop_unknown_queries(vectors, questions)
        answers = vectors.analogy_batch(
            questions, top, method=method, allow_question_words=allow_question_words
        )
    _print_answers(questions, answers, json)


def evaluate_vectors(
    file: str,
    data: list[str],
    /,
    *,
    top_words: int = 300_000,
    match_case: Flag = False,
    method: AnalogyMethod = "add",
    allow_question_words: Flag = False,
    json: Flag = False,
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Score vectors on analogy questions, by section, and on rated word pairs.

    Args:
        file: A vector file.
        data: Files with four words a line, or with two words and a rating.
        top_words: Restrict questions and answers to this many leading vocabulary entries.
        match_case: Treat words that differ in case as different.
        method: 3CosAdd or 3CosMul.
        allow_question_words: Let a question's own words be its answer.
        json: Print a JSON list with an object for each file.
    """
    from seqloom.report.vector_tables import build_score_section
    from seqloom.vectors.evaluation import read_benchmark

    benchmarks = {path: read_benchmark(path) for path in data}
    with load_options.open_vectors(file) as vectors:
        scores = {
            path: vectors.evaluate(
                benchmark,
                top_words=top_words,
                match_case=match_case,
                method=method,
                allow_question_words=allow_question_words,
            )
            for path, benchmark in benchmarks.items()
        }
    if json:
        print_json([{"file": path} | score.to_dict() for path, score in scores.items()])
    else:
        print(*(build_score_section(path, score) for path, score in scores.items()), sep="\n\n")


def plot_vectors(
    file: str,
    /,
    *words: str,
    out: str | None = None,
    word_list: Annotated[str | None, Parameter(name="--words")] = None,
    arrows: str | None = None,
    method: Literal["pca", "tsne"] = "pca",
    axes: tuple[str, str, str, str] | None = None,
    projector: str | None = None,
    top_words: int | None = None,
    seed: int = 0,
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Plot words in two dimensions, or export them for TensorBoard's embedding projector.

    Args:
        file: A vector file.
        words: The words to plot. By default, those of --word-list or the first --top-words.
        out: The image file: .png, .svg or .pdf.
        word_list: A file of words to draw.
        arrows: A file of word pairs to draw, with an arrow from the first word to the second.
        method: PCA keeps parallel offsets; t-SNE keeps only neighbourhoods.
        axes: Instead of a method, four words: left, right, bottom and top.
        projector: A new directory for the projector's files.
        top_words: The number of leading words: by default 100, or 10,000 for the projector.
        seed: The random seed of t-SNE.
    """
    from seqloom.report.pictures import save_figure, validate_figure_path
    from seqloom.report.vectors import plot_words
    from seqloom.vectors.projection import export_projector, select_words

    if out:
        validate_figure_path(out, file, word_list, arrows)
    elif not projector:
        raise SeqloomError("Specify --out IMAGE.png or --projector DIRECTORY.")
    with load_options.open_vectors(file) as vectors:
        selected_words, pairs = select_words(vectors, words, word_list, arrows, top_words)
        if out:
            figure = plot_words(
                vectors,
                selected_words or vectors.words[:_DEFAULT_PLOT_WORDS],
                arrows=pairs,
                method=method,
                axes=axes and (axes[:2], axes[2:]),
                seed=seed,
            )
            save_figure(figure, out)
            logger.info("Wrote %s", out)
        if projector:
            export_projector(
                vectors, projector, selected_words or vectors.words[:_DEFAULT_EXPORT_WORDS]
            )
            logger.info("Wrote %s; pass it to tensorboard --logdir.", projector)


def convert_vectors(
    file: str,
    /,
    *,
    out: str,
    format: VectorFormat | None = None,
    skip_unwritable: Flag = False,
    overwrite: Flag = False,
    load_options: LoadOptions = LoadOptions(),
) -> None:
    """Write vectors in another format.

    Args:
        file: A vector file.
        out: A file in .bin (word2vec binary), .vec (word2vec text) or .txt (GloVe text), with
            .gz, .bz2 or .xz to compress it. Other suffixes, such as .slv, give the native format.
        format: The output format, regardless of the suffix.
        skip_unwritable: Omit words that the format cannot store, such as those with spaces.
        overwrite: Replace --out if it exists.
    """
    from seqloom.vectors import resolve_output_format

    check_not_input(out, file)
    output_format = resolve_output_format(out, format, overwrite=overwrite)
    with load_options.open_vectors(file, verify=True) as vectors:
        vectors.save(out, format, skip_unwritable=skip_unwritable)
    shape = f"{format_count(len(vectors), 'word')} of {format_count(vectors.dim, 'dimension')}"
    logger.info("Read %s and wrote %s, in the %s format", shape, out, output_format)


def _read_input_lines() -> list[str]:
    source_name = "standard input"
    lines = split_lines(decode_text(sys.stdin.buffer.read(), source_name, None), source_name)
    return list(filter(None, (line.strip(" \t\r") for line in lines)))


def _drop_unknown_queries(vectors: Vectors, queries: list[list[str]]) -> list[list[str]]:
    """Drop `queries` with an out-of-vocabulary word, with a warning. Raise if no query remains."""
    try:
        vectors.require_rows(word for query in queries for word in query)
    except SeqloomError as error:
        queries = [query for query in queries if all(word in vectors for word in query)]
        if not queries:
            raise
        warn(str(error))
    return queries


def _print_answers(queries: list[list[str]], answers: list[list[Neighbour]], json: bool) -> None:
    for query, neighbours in zip(queries, answers, strict=True):
        if json:
            print_json({"query": query, "answers": [answer.to_dict() for answer in neighbours]})
        else:
            for word, score in neighbours:
                print(" ".join(query), word, f"{score:.4f}", sep="\t")
