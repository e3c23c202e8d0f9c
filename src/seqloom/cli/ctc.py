"""Implement `seqloom ctc`."""

import logging
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import App, Parameter

from seqloom.cli.options import Flag, print_json
from seqloom.ctc import Decoder, SearchOptions, Transcript, Word
from seqloom.data.text import read_lines

logger = logging.getLogger(__name__)

ctc = App(name="ctc", help="Decode and align any CTC model's scores.")

SearchFlags = Annotated[SearchOptions, Parameter(name="*", group="Search")]
TextPath = Annotated[str, Parameter(alias="--ref")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    """Hold the options that all ctc commands share.

    Attributes:
        labels: A JSON list with the text of each column, a vocab.json, or `token id` lines.
        blank: The column of the blank; -1 is the last. Required unless its label is empty, or
            names a blank or padding.
        encoding: The encoding of the text and hotword files.
        json: Print JSON.
        threads: The number of threads. By default, one for each available core.
    """

    labels: str
    blank: int | None = None
    encoding: str = "utf-8"
    json: Flag = False
    threads: int | None = None

    def read_texts(self, path: str) -> list[str]:
        return read_lines(path, self.encoding)

    def create_decoder(
        self,
        lm: str | None = None,
        hotwords: str | None = None,
        search: SearchOptions = SearchOptions(),
    ) -> Decoder:
        phrases = self.read_texts(hotwords) if hotwords else None
        return Decoder(self.labels, blank=self.blank, lm=lm, hotwords=phrases, **asdict(search))


@ctc.command(sort_key=0)
def decode(
    scores: list[str],
    /,
    *,
    common: CommonOptions,
    lm: str | None = None,
    hotwords: str | None = None,
    nbest: int = 1,
    search: SearchFlags = SearchOptions(),
) -> None:
    """Print the most probable text for each matrix, one per line.

    Args:
        scores: .npy files of frames by labels: logits, log-probabilities or probabilities.
        lm: An ARPA language model, plain or compressed.
        hotwords: A file of words and phrases to boost, one per line.
        nbest: Print up to this many texts for each matrix, best first, with tabs between.
    """
    decoder = common.create_decoder(lm, hotwords, search)
    results = decoder.search_many(scores, nbest=nbest, threads=common.threads)
    for path, transcripts in zip(scores, results, strict=True):
        if common.json:
            records = list(map(_serialize_transcript, transcripts))
            print_json({"input": path, "output": transcripts[0].text, "nbest": records})
        else:
            print("\t".join(transcript.text for transcript in transcripts))


@ctc.command(sort_key=1)
def align(scores: list[str], /, *, text: TextPath, common: CommonOptions) -> None:
    """Print the log-probability of each matrix's text, and the frames of its words.

    Args:
        scores: .npy files of frames by labels: logits, log-probabilities or probabilities.
        text: A file with a line for each matrix, in the same order.
    """
    decoder = common.create_decoder()
    transcripts = decoder.align_many(scores, common.read_texts(text), threads=common.threads)
    for path, transcript in zip(scores, transcripts, strict=True):
        if common.json:
            print_json(
                {"input": path}
                | (_serialize_transcript(transcript) if transcript else {"skipped": True})
            )
        elif transcript:
            spans = (f"{word.text} {word.start} {word.end}" for word in transcript.words)
            print(f"{transcript.log_prob:.4f}", *spans, sep="\t")
        else:
            print()


@ctc.command(sort_key=2)
def tune(
    scores: list[str],
    /,
    *,
    text: TextPath,
    lm: str,
    common: CommonOptions,
    hotwords: str | None = None,
    search: SearchFlags = SearchOptions(),
) -> None:
    """Print the language-model weights that give the fewest word errors on a validation set.

    Args:
        scores: .npy files of frames by labels: logits, log-probabilities or probabilities.
        text: A file with the reference for each matrix, one per line, in the same order.
        lm: An ARPA language model, plain or compressed.
        hotwords: A file of words and phrases to boost, one per line.
    """
    decoder = common.create_decoder(lm, hotwords, search)
    tuning = decoder.tune(scores, common.read_texts(text), threads=common.threads)
    initial_wer, tuned_wer = tuning.initial_error_rate, tuning.error_rate
    if common.json:
        print_json({**tuning.weights, "wer": tuned_wer, "initial_wer": initial_wer})
    else:
        logger.info(f"Word error rate: {initial_wer:.2f}% at first, {tuned_wer:.2f}% with:")
        print(*(f"--{name.replace('_', '-')}={value}" for name, value in tuning.weights.items()))


def _serialize_transcript(transcript: Transcript) -> dict[str, Any]:
    return {
        "text": transcript.text,
        "score": transcript.score,
        "log_prob": transcript.log_prob,
        "words": list(map(_serialize_word, transcript.words)),
    }


def _serialize_word(word: Word) -> dict[str, Any]:
    confidence = round(word.confidence, 4)
    return {"text": word.text, "start": word.start, "end": word.end, "confidence": confidence}
