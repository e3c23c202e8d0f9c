"""Shared training code of the tasks that generate text, with the defaults of docs/training.md."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat, starmap
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqloom.config import DecoderConfig, NetworkConfig, SearchConfig, TaskConfig
from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.data.pairs import Pairs
from seqloom.data.text import FIELD_SEPARATOR
from seqloom.data.tokenizer import Tokenizer, choose_units
from seqloom.inference.generator import Generator, Prediction
from seqloom.metrics import Metric
from seqloom.nn.decoder import EncoderOutput, NeuralDecoder, shift_right
from seqloom.tasks.training.job import TrainingJob, subsample_validation
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline

# Width, encoder layers and decoder layers, in order of cost.
_NETWORK_SIZES = (
    (64, 1, 1),
    (96, 1, 1),
    (128, 1, 1),
    (160, 1, 1),
    (192, 1, 1),
    (192, 2, 1),
    (256, 2, 1),
    (256, 2, 2),
    (320, 3, 2),
    (384, 3, 2),
    (512, 3, 2),
)
_FLOPS_UTILIZATION = 0.5  # the fraction of the peak rate that training achieves
# A network's size is measured in multiply-accumulates (MACs) per target token.
_MIN_TRAINED_TOKENS_PER_MAC = 2.2  # with fewer, a smaller network does better
_MAX_MACS_PER_CORPUS_TOKEN = 16  # larger networks only memorize the data
_UNBUDGETED_SECONDS, _UNBUDGETED_EPOCH_RANGE = 600, (5, 100)
_ATTENTION_MATRIX_COUNT = 4
_MIN_EPOCHS_FOR_TWO_NETWORKS = 80
_MIN_TWO_LEVEL_VOCABULARY_SIZE = 1_000
_MAX_SAMPLED_TEXTS = 5_000


class CorpusStatistics(NamedTuple):
    """Holds the properties of the training data that the defaults depend on."""

    sources: PackedSequences | None  # a language model has none
    targets: PackedSequences
    token_counts: IndexArray  # of each target token
    copied_fraction: float  # of target tokens that occur in their own source


def choose_tokenization(pairs: Pairs, has_vectors: bool = False) -> dict[str, Any]:
    """Return the tokenization settings for the sources and the targets of `pairs`."""
    sources, targets = _sample_texts(pairs.sources), _sample_texts(pairs.targets)
    columns = enumerate(zip(*(source.split(FIELD_SEPARATOR) for source in sources), strict=True))
    source_units = [choose_units(column, may_be_tags=index > 0) for index, column in columns]
    settings = choose_target_tokenization(pairs.targets)
    if has_vectors:  # a small corpus is otherwise split into characters, which have no vectors
        if source_units == ["characters"] and _has_several_words(sources):
            source_units = ["subwords"]
        if settings["target_units"] == "characters" and _has_several_words(targets):
            settings["target_units"] = "subwords"
    return {"source_units": "+".join(source_units), **settings}


def choose_target_tokenization(texts: Sequence[str]) -> dict[str, Any]:
    character_count = sum(map(len, texts))
    return {
        "target_units": choose_units(_sample_texts(texts)),
        "subwords": int(np.clip(round(3.4 * math.sqrt(character_count), -2), 300, 16_000)),
    }


def measure_copied_fraction(pairs: Pairs, source: Tokenizer, target: Tokenizer) -> float:
    """Return the fraction of target tokens in `pairs` that occur in the paired source."""
    if source.units[0] != target.units[0] or target.subwords:
        return 0.0
    copied_count = token_count = 0
    samples = _sample_texts(pairs.sources), _sample_texts(pairs.targets)
    for source_text, target_text in zip(*samples, strict=True):
        source_tokens, target_tokens = set(source.split(source_text)), target.split(target_text)
        copied_count += sum(token in source_tokens for token in target_tokens)
        token_count += len(target_tokens)
    return copied_count / token_count


def choose_config[ConfigType: DecoderConfig](
    corpus: CorpusStatistics, job: TrainingJob[ConfigType], fixed: Mapping[str, Any]
) -> ConfigType:
    """Complete the `fixed` settings with the largest network that the budget can train."""
    budget, corpus_tokens = job.measure_budget(), int(corpus.targets.lengths.sum())
    max_epochs = fixed.get("most_epochs", TaskConfig.most_epochs)

    def estimate_trained_tokens(network: NetworkConfig) -> float:
        if epochs := fixed.get("epochs"):
            return float(epochs * corpus_tokens)
        seconds = budget.seconds or _UNBUDGETED_SECONDS
        tokens = seconds * _FLOPS_UTILIZATION * budget.flops / (6 * _count_macs(network, corpus))
        lower, upper = (0, max_epochs) if budget.seconds else _UNBUDGETED_EPOCH_RANGE
        return float(np.clip(tokens, lower * corpus_tokens, upper * corpus_tokens))

    def fits_budget(network: NetworkConfig) -> bool:
        return _count_macs(network, corpus) <= min(
            estimate_trained_tokens(network) / _MIN_TRAINED_TOKENS_PER_MAC,
            _MAX_MACS_PER_CORPUS_TOKEN * corpus_tokens,
        )

    softmax = {"common_tokens": choose_common_token_count(corpus.token_counts)}
    candidates = [
        job.create_config(softmax | _adapt_size(*size, fixed), fixed) for size in _NETWORK_SIZES
    ]
    config = next((c for c in reversed(candidates) if fits_budget(c.network)), candidates[0])
    network = config.network
    epochs = estimate_trained_tokens(network) / corpus_tokens
    # Where one network would converge early, a second is the better use of the time.
    network_count = fixed.get("networks", 2 if epochs >= _MIN_EPOCHS_FOR_TWO_NETWORKS else 1)
    if "epochs" not in fixed and budget.seconds:
        epochs /= network_count
    # In a longer run, gradient noise matters more than the step count, so batches are larger.
    batch_tokens = math.sqrt(budget.process_count * corpus_tokens * min(0.3 * epochs, 6))
    batch_tokens = int(np.clip(round(batch_tokens, -1), 100, 16_000 if budget.uses_gpu else 4_000))
    step_count = epochs * corpus_tokens / batch_tokens
    learning_rate = 0.003 if network.architecture == "transformer" else 0.007
    learning_rate *= math.sqrt(128 / network.width) * min(1, 2_000 / step_count) ** 0.2
    defaults = {
        "networks": network_count,
        "copy": corpus.copied_fraction > 0.7 and network.attention != "none",
        "batch_tokens": batch_tokens,
        "learning_rate": round(learning_rate, 5),
        # More epochs need more regularization.
        "dropout": round(float(np.clip(0.12 * math.log(epochs / 2.5), 0, 0.35)), 2),
        "length_ratio": _choose_length_ratio(corpus),
    }
    return job.create_config(config.to_dict() | defaults, fixed)


def choose_common_token_count(token_counts: IndexArray) -> int:
    """Return the size of the softmax's first level that minimizes the mean cost of a token."""
    if len(token_counts) < _MIN_TWO_LEVEL_VOCABULARY_SIZE:
        return 0
    sizes = np.arange(1, len(token_counts) + 1)
    rare_fractions = 1 - token_counts.cumsum() / token_counts.sum()
    return int(np.argmin(sizes + (len(token_counts) - sizes) * rare_fractions))


def _adapt_size(
    width: int, encoder_layers: int, decoder_layers: int, fixed: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the settings of a network size, adapted to the architecture in `fixed`."""
    if fixed.get("architecture") == "transformer":  # one layer cannot distinguish adjacent tokens
        encoder_layers, decoder_layers = encoder_layers + 1, decoder_layers + 1
        width -= width % (2 * fixed.get("heads", NetworkConfig.heads))
    return {"width": width, "encoder_layers": encoder_layers, "decoder_layers": decoder_layers}


def _count_macs(network: NetworkConfig, corpus: CorpusStatistics) -> float:
    """Return the multiply-accumulates per target token of a forward pass."""
    # These are the weights of a layer, in matrices of [width, width].
    encoder, decoder = (13, 16) if network.architecture == "transformer" else (6, 13)
    if corpus.sources is None:
        matrix_count = (decoder - _ATTENTION_MATRIX_COUNT) * float(network.decoder_layers)
    else:
        source_ratio = corpus.sources.lengths.sum() / corpus.targets.lengths.sum()
        matrix_count = (
            encoder * network.encoder_layers * source_ratio + decoder * network.decoder_layers
        )
    counts = corpus.token_counts
    rare_counts = counts[network.common_tokens or len(counts) :]
    output_count = len(counts) - len(rare_counts) * (1 - rare_counts.sum() / counts.sum())
    return float(network.width * (network.width * matrix_count + output_count))


def _choose_length_ratio(corpus: CorpusStatistics) -> float:
    """Return a length ratio that covers 99.9% of `corpus.targets`, and 1.5 times the mean ratio."""
    if corpus.sources is None:
        return 1.0
    sources, targets = np.maximum(corpus.sources.lengths - 1, 1), corpus.targets.lengths
    quantile = np.quantile((targets - SearchConfig.length_slack) / sources, 0.999, method="higher")
    return int(np.ceil(100 * max(quantile, 1.5 * targets.sum() / sources.sum()))) / 100


def _has_several_words(texts: Sequence[str]) -> bool:
    return fmean(text.count(" ") for text in texts) >= 1


def _sample_texts(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: 1 + len(texts) // _MAX_SAMPLED_TEXTS]


_MAX_EXAMPLE_TOKENS = 16
_ROWS_PER_DEADLINE_CHECK = 10_000
_MAX_VALIDATION_CHARACTERS, _MAX_VALIDATION_ROWS = 80_000, 1_500  # enough to rank checkpoints
_MAX_SAMPLED_TARGETS = 5_000
_MAX_QUOTED_CHARACTERS = 40

type BaselineRules = Mapping[str, Callable[[str], str]]
"""Maps the description of a rule to its function from an input to an output."""


def encode_texts(texts: Sequence[str], tokenizer: Tokenizer, job: TrainingJob) -> PackedSequences:
    """Return the token ids of `texts`, and add their new symbols to `tokenizer`."""

    def encode_text(index: int, text: str) -> list[int]:
        if index % _ROWS_PER_DEADLINE_CHECK == 0:
            job.check_deadline()
        return tokenizer.add_symbols(tokenizer.split(text))

    return PackedSequences.from_lists(starmap(encode_text, enumerate(texts)))


def collate_tokens(sequences: PackedSequences, indices: IndexArray, device: torch.device) -> Tensor:
    """Return the padded token ids [N, T] of the sequences at `indices`."""
    return torch.as_tensor(sequences.pad_rows(indices), device=device)


def initialize_output_bias(
    decoder: NeuralDecoder, targets: PackedSequences, vocabulary_size: int
) -> None:
    """Make the untrained `decoder` predict the unigram distribution of `targets`."""
    counts = torch.from_numpy(targets.ids).bincount(minlength=vocabulary_size)
    decoder.output.initialize_biases(counts)


def compute_decoder_loss(
    decoder: NeuralDecoder,
    memory: EncoderOutput,
    targets: Tensor,
    label_smoothing: float,
    attention_penalty: float = 0.0,
) -> Tensor:
    """Return the summed loss of `targets` [N, T] under teacher forcing."""
    return decoder.compute_loss(
        memory, shift_right(targets), targets, label_smoothing, attention_penalty
    )


def limit_validation(examples: Pairs) -> Pairs:
    """Subsample `examples` to about `_MAX_VALIDATION_ROWS` and `_MAX_VALIDATION_CHARACTERS`."""
    return subsample_validation(
        examples, max_characters=_MAX_VALIDATION_CHARACTERS, max_rows=_MAX_VALIDATION_ROWS
    )


def validate_generator(
    generator: Generator, examples: Pairs, search: SearchConfig, metric: Metric
) -> ValidationResult:
    """Return the score of greedy search on `examples`, and the loss per reference token."""
    search = replace(search, beam=1)
    references, tokenizer = examples.group_references(), generator.backend.target
    outputs = [hypotheses[0].text for hypotheses in generator.search(list(references), search)]
    targets = [Prediction(text, tokens=tokenizer.split(text)) for text in examples.targets]
    scored_targets = generator.score_outputs(examples.sources, targets, search)
    log_probs = np.concatenate([target.token_log_probs for target in scored_targets])
    log_probs = log_probs[np.isfinite(log_probs)]  # out-of-vocabulary symbols have probability 0
    score = metric.score(outputs, references_per_output=list(references.values()))
    return ValidationResult(score.score, float(-log_probs.sum() / max(1, len(log_probs))))


def create_constant_rule(targets: PackedSequences, tokenizer: Tokenizer) -> BaselineRules:
    """Return the rule that outputs the most frequent target. Frequent tokens break ties."""
    step = 1 + len(targets) // _MAX_SAMPLED_TARGETS
    bounds = zip(targets.starts[::step].tolist(), targets.lengths[::step].tolist(), strict=True)
    counts = Counter(tuple(targets.ids[start : start + size].tolist()) for start, size in bounds)
    log_counts = np.log1p(np.bincount(targets.ids))
    ids = max(counts, key=lambda ids: (counts[ids], log_counts[list(ids)].mean()))
    text = tokenizer.join(tokenizer.decode(ids, repeat("")))
    quoted = text if len(text) <= _MAX_QUOTED_CHARACTERS else text[:_MAX_QUOTED_CHARACTERS] + "…"
    return {f"always writing {quoted!r}": lambda _: text}


def score_best_rule(rules: BaselineRules, validation: Pairs, metric: Metric) -> Baseline:
    references = validation.group_references()
    scores = {
        description: metric.score(
            list(map(rule, references)), references_per_output=list(references.values())
        ).score
        for description, rule in rules.items()
    }
    description = max(scores, key=scores.__getitem__)
    return Baseline(description, scores[description], len(references))


def describe_units(tokenizer: Tokenizer, example: str) -> str:
    tokens = [t.replace(" ", "␣").replace(FIELD_SEPARATOR, "⇥") for t in tokenizer.split(example)]
    if len(tokens) > _MAX_EXAMPLE_TOKENS:
        tokens[_MAX_EXAMPLE_TOKENS:] = ["…"]
    return f"{len(tokenizer.symbols):,} {' and '.join(tokenizer.units)}, as in: {' '.join(tokens)}"


def describe_attention(network: NetworkConfig) -> str:
    return "no attention" if network.attention == "none" else f"{network.attention} attention"
