"""Read speech data in any supported layout, as pairs of a segment and its transcript."""

import os
from dataclasses import replace

from seqloom.audio.segments import create_segments
from seqloom.data.corpora import keyed, sidecars
from seqloom.data.corpora.examples import Corpus, create_pairs
from seqloom.data.manifests import RECORDINGS, list_files, resolve_pair_paths
from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs, read_pairs
from seqloom.data.readers import has_table_suffix
from seqloom.data.schemas import SPEECH
from seqloom.data.sources import Data, get_first_path, get_single_path
from seqloom.data.text import get_format_suffix
from seqloom.errors import SeqloomError, format_list

_MANIFEST_NAMES = ("wav.scp", "metadata.csv", "metadata.jsonl")


def read_speech(
    data: Data, options: TableOptions, group: str | None = None, trained_on: str | None = None
) -> Pairs:
    """Read utterances. Paths are relative to their manifest, or else to the working directory."""
    if path := get_single_path(data):
        if os.path.isdir(path):
            manifests = (os.path.join(path, name) for name in _MANIFEST_NAMES)
            data = path = next(filter(os.path.isfile, manifests), path)
        if corpus := read_corpus(path, options, trained_on):
            return replace(create_pairs(corpus, path, group), noun="utterance")
    pairs = read_pairs(data, options, group, get_table_columns(trained_on), schema=SPEECH)
    pairs = replace(resolve_pair_paths(pairs, get_first_path(data), RECORDINGS), noun="utterance")
    segments = create_segments(pairs.sources, pairs.extra_columns)
    pairs = replace(pairs, sources=[segment.name for segment in segments])
    is_invalid = [not segment.is_valid for segment in segments]
    return pairs.skip_rows(is_invalid, "without a start and a later end, in seconds")


def get_table_columns(trained_on: str | None) -> str | None:
    """Return `trained_on` if it names table columns, or None for tier names, which lack a comma."""
    return trained_on if trained_on and "," in trained_on else None


def read_corpus(
    path: str, options: TableOptions, trained_on: str | None, *, with_text: bool = True
) -> Corpus | None:
    """Return the corpus at `path`, or None if `path` is a plain table."""
    if os.path.isdir(path):
        return _read_directory(path, options, trained_on)
    if not os.path.isfile(path):
        return None
    directory, name = os.path.split(path)
    if name in keyed.KALDI_FILES and os.path.isfile(os.path.join(directory, "wav.scp")):
        return keyed.read_kaldi(directory, options.encoding, with_text=with_text)
    if name.endswith(keyed.LIBRISPEECH_SUFFIX):
        return keyed.read_librispeech([path], directory, options.encoding)
    if get_format_suffix(path) in sidecars.ANNOTATION_READERS:
        siblings = [os.path.join(directory, name) for name in os.listdir(directory or os.curdir)]
        index = sidecars.MediaIndex(sorted(siblings), RECORDINGS)
        return sidecars.read_transcript_files([path], index, directory, options, trained_on)
    return (
        keyed.read_ljspeech(path, options) if get_format_suffix(path) in (".csv", ".txt") else None
    )


def _read_directory(directory: str, options: TableOptions, trained_on: str | None) -> Corpus:
    paths = list_files(directory)
    if transcript_paths := [path for path in paths if path.endswith(keyed.LIBRISPEECH_SUFFIX)]:
        return keyed.read_librispeech(transcript_paths, directory, options.encoding)
    index = sidecars.MediaIndex(paths, RECORDINGS)
    transcript_paths = [
        path
        for path in paths
        if (suffix := get_format_suffix(path)) in sidecars.TRANSCRIPT_SUFFIXES
        and (suffix in sidecars.ANNOTATION_READERS or index.find_media(path))
    ]
    if not transcript_paths:
        manifests = [path for path in paths if has_table_suffix(path) or path.endswith("wav.scp")]
        advice = f" Give one of its manifests: {format_list(manifests)}." if manifests else ""
        raise SeqloomError(
            f"{directory} has no recordings with an ELAN, TextGrid, SRT, VTT, .lab or .txt file "
            f"of the same name.{advice}"
        )
    corpus = sidecars.read_transcript_files(transcript_paths, index, directory, options, trained_on)
    sidecars.warn_unpaired(index, corpus.examples, "recording")
    return corpus
