"""The keywords of `train` and `load`, for type checkers and for the flags of `seqloom train`.

This module has no slow imports, so --help starts fast. The tasks' config classes define the
defaults and the ranges.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from seqloom.data.options import TableKeywords
from seqloom.files import StrPath

if TYPE_CHECKING:
    from seqloom.data.sources import Data
    from seqloom.vectors import Vectors


class SettingKeywords(TypedDict, total=False):
    """The settings of all tasks. A task rejects unsupported settings.

    Attributes:
        minutes: Wall time for the whole command.
        epochs: Passes over the data. The same seed, threads and epochs give the same model.
        most_epochs: The number of passes after which --minutes ends early.
        seed: For the initial weights, the order of the data and dropout; by default 1.
        source_units: characters, symbols (space-separated), tags or subwords; for joined columns,
            one each, as in characters+tags.
        target_units: The units of the output tokens.
        subwords: The number of subword pieces on each side.
        max_length: Skip training pairs with more units than this on a side; by default 500.
        architecture: The kind of network. mean, for classify, averages word vectors.
        attention: The kind of attention, for lstm and gru.
        width: The size of the network's states.
        embedding_width: For lstm and gru: the size of the embeddings; by default the width.
        encoder_layers: The depth of the encoder.
        decoder_layers: The depth of the decoder.
        heads: For transformer: the number of attention heads; by default 4.
        networks: The number of networks that are trained together and averaged.
        common_tokens: The size of the softmax's first level; 0 for one level.
        reverse_source: Reverse the input tokens before encoding.
        copy: Let the decoder copy symbols from the input.
        spelling_width: For classify and tag: the number of filters over a word's letters.
        tune_vectors: For classify and tag: fine-tune the --vectors of the training words.
        head: For speech: CTC, an attention decoder, or both.
        ctc_weight: For speech: the CTC head's fraction of the search score.
        false_alarms: For trigger: the target false alarms per hour; by default 0.5.
        backbone: For caption: a pretrained image network, by its name on the hub or its directory.
        attention_penalty: For caption: the weight of the loss on regions that no word attends to.
        dropout: The fraction of activations that are dropped in training.
        batch_tokens: Output tokens, or audio frames, in one step.
        learning_rate: The peak learning rate of AdamW.
        weight_decay: The weight decay of AdamW.
        label_smoothing: The probability mass that the loss spreads over all outputs.
        beam: The model's default beam width; by default 5.
        alpha: The model's default length normalisation; by default 0.7.
        length_ratio: The number of output tokens allowed for each input token.
        length_slack: The number of output tokens allowed in addition to the --length-ratio limit.
    """

    minutes: float | None
    epochs: int | None
    most_epochs: int | None
    seed: int | None
    source_units: str | None
    target_units: Literal["characters", "symbols", "subwords"] | None
    subwords: int | None
    max_length: int | None
    architecture: Literal["lstm", "gru", "transformer", "mean"] | None
    attention: Literal["multiplicative", "additive", "none"] | None
    width: int | None
    embedding_width: int | None
    encoder_layers: int | None
    decoder_layers: int | None
    heads: int | None
    networks: int | None
    common_tokens: int | None
    reverse_source: bool | None
    copy: bool | None
    spelling_width: int | None
    tune_vectors: bool | None
    head: Literal["ctc", "attention", "joint"] | None
    ctc_weight: float | None
    false_alarms: float | None
    backbone: str | None
    attention_penalty: float | None
    dropout: float | None
    batch_tokens: int | None
    learning_rate: float | None
    weight_decay: float | None
    label_smoothing: float | None
    beam: int | None
    alpha: float | None
    length_ratio: float | None
    length_slack: int | None


class TrainKeywords(SettingKeywords, TableKeywords, total=False):
    """The settings, the options for reading tables, and the following.

    Attributes:
        valid: Validation data, given like the training data. By default a validation split.
        group: A column whose values each stay on one side of that split.
        vectors: Word vectors, or the path of a file of them.
        negatives: For a wake word, recordings of other speech.
        noise: For a wake word, recordings of background noise.
        phrase: A wake word's text, to synthesise utterances of it.
        voices: The voices for `phrase`: "espeak", and Piper voices by name or path.
        language: The language of `phrase`, as espeak-ng names it.
        config: A TOML file of settings, such as an earlier model's settings.toml.
        init: A model to continue from on this data.
        resume: Continue the stopped run in `out`.
        overwrite: Replace the model in `out`.
        device: A torch device, such as "cuda".
        threads: By default, one for each core that the process may use.
        quiet: Print no summary and no progress.
        started: The start of the `minutes` budget, by `time.monotonic`. By default, now.
    """

    valid: Data | None
    group: str | None
    vectors: Vectors | StrPath | None
    negatives: Data | None
    noise: Data | None
    phrase: str | None
    voices: Sequence[str] | None
    language: str | None
    config: StrPath | None
    init: StrPath | None
    resume: bool
    overwrite: bool
    device: str
    threads: int | None
    quiet: bool
    started: float | None


class LoadKeywords(TypedDict, total=False):
    """The keyword arguments of `load`, excluding `task`."""

    device: str
    threads: int | None
    int8: bool
    prefix: str | None
