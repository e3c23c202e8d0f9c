"""Implement `seqloom vectors train`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

import seqloom
from seqloom.cli.options import Flag, Hardware


@Parameter(name="*", group="Tokenisation")
@dataclass(frozen=True, kw_only=True)
class TokenizationOptions:
    """These options control tokenisation and the vocabulary.

    Attributes:
        min_count: Drop words with a lower count. By default 5, and less for a small corpus.
        max_words: Keep this many most frequent words. By default all; 10,000 with a full softmax.
        lowercase: Convert the text to lower case.
        punctuation: Keep punctuation attached, split it off or drop it. By default it is split off,
            unless the text is already tokenised.
        phrases: Passes that join pairs such as new_york; 2 allows four words. By default 0.
        phrase_threshold: From 0 to 1; higher gives fewer phrases. By default 0.5.
        encoding: The encoding of the text files.
    """

    min_count: int | None = None
    max_words: int | None = None
    lowercase: bool | None = None
    punctuation: Literal["keep", "split", "drop"] | None = None
    phrases: int | None = None
    phrase_threshold: float | None = None
    encoding: str = "utf-8"


@Parameter(name="*", group="Method")
@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """These options select the training method and its settings.

    Attributes:
        method: The training method; by default skipgram.
        loss: The loss of skipgram and cbow. By default negative sampling.
        dim: The vector dimension; by default 100.
        window: Context words on each side. By default 5; 10 for glove; 4 on the left for nnlm.
        negative: Negative samples for each prediction; by default 5.
        sample: Subsample words whose relative frequency exceeds this; 0 keeps all.
            By default 0.0001, and more for a small vocabulary.
        epochs: Passes over the data. By default 5, or 10 for glove, and more for a small corpus.
        learning_rate: The initial learning rate. The default depends on the method.
        seed: The same seed on one thread gives the same vectors; by default 1.
        smoothing: The exponent of the counts for negatives and ppmi contexts; by default 0.75.
        x_max: For glove: the count at which a pair has full weight; by default 100.
        shift: For ppmi: its logarithm is subtracted from each value; by default 1.
        hidden: For nnlm: the size of the hidden layer; by default 128.
        memory: Megabytes of co-occurrence counts before they spill to disk; by default 1,024.
    """

    method: Literal["skipgram", "cbow", "glove", "ppmi", "nnlm"] | None = None
    loss: Literal["negative", "hierarchical", "softmax"] | None = None
    dim: int | None = None
    window: int | None = None
    negative: int | None = None
    sample: float | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    seed: int | None = None
    smoothing: float | None = None
    x_max: float | None = None
    shift: float | None = None
    hidden: int | None = None
    memory: int | None = None


def train_vectors(
    corpus: list[Path],
    /,
    *,
    out: str,
    init: str | None = None,
    overwrite: Flag = False,
    quiet: Flag = False,
    method_options: MethodOptions = MethodOptions(),
    tokenization: TokenizationOptions = TokenizationOptions(),
    hardware: Hardware = Hardware(),
) -> None:
    """Train word vectors on text.

    Args:
        corpus: Text files, plain or compressed, or directories; - is standard input.
        out: The file to write: .bin (word2vec binary), .vec (word2vec text) or .txt (GloVe text).
            Other suffixes, such as .slv, give the native format, which training can continue from.
        init: Continue from these vectors, adding the new text's words.
        overwrite: Replace the file named by --out.
        quiet: Print only warnings and errors.
    """
    options = asdict(method_options) | asdict(tokenization) | asdict(hardware)
    seqloom.train_vectors(corpus, out, init=init, overwrite=overwrite, quiet=quiet, **options)
