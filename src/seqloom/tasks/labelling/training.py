"""Defines the training module that the classification and tagging tasks share."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqloom.data.batching import IndexArray, PackedSequences, create_shuffled_batches
from seqloom.data.hashed_vocabulary import HashedVocabulary
from seqloom.data.pairs import Pairs
from seqloom.data.tokenizer import SPECIAL_TOKEN_COUNT, Tokenizer
from seqloom.data.words import is_unsegmented
from seqloom.errors import SeqloomError, format_count, format_list, warn
from seqloom.limits import MAX_LABELS
from seqloom.metrics.labels import get_label_sort_key
from seqloom.nn.labelling import LabellingNetwork, WordBatch
from seqloom.tasks.labelling import defaults
from seqloom.tasks.labelling.backend import LabellingEnsemble, Probabilities
from seqloom.tasks.labelling.sentences import (
    Sentences,
    WordFeatures,
    find_vector_rows,
    truncate_word,
)
from seqloom.tasks.labelling.spec import LabellingConfig, LabellingSpec
from seqloom.tasks.spec import LoadedModel
from seqloom.tasks.training.job import (
    Split,
    TaskTrainingModule,
    TrainingJob,
    describe_networks,
    describe_plan,
    subsample_validation,
)
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline

if TYPE_CHECKING:
    from seqloom.vectors import Vectors

logger = logging.getLogger(__name__)

_MIN_LABELS_TO_RANK_BY_SCORE = 300  # with fewer, sampling error dominates the score
_MIN_PROBABILITY = 1e-12
_IGNORED_LABEL = -1
# A rarer word is encoded as unknown, which trains that embedding. New names are unknown words.
_MIN_CLASSIFIER_WORD_COUNT, _MIN_TAGGER_WORD_COUNT = 2, 5
_MAX_VOCABULARY_SIZE = 50_000
_MIN_COVERAGE = 0.2
_WORD_EMBEDDING_SUFFIX = ".learnt.weight"  # of a tensor name in the weights file
_MAX_VALIDATION_CHARACTERS, _MAX_VALIDATION_ROWS = 400_000, 3_000

type LabellingJob = TrainingJob[LabellingConfig, LabellingSpec]


class TunedScore(NamedTuple):
    """Holds a validation score, and the offsets of the label logits that achieve it."""

    score: float
    offsets: NDArray[np.float32] | None = None


type Scorer = Callable[[list[str], list[Probabilities], Sequence[str]], TunedScore]
"""Computes the score from the model's labels, its probabilities and the references."""


class LabellingBatch(NamedTuple):
    words: WordBatch
    labels: Tensor  # [N, T] for a tagger and [N, 1] for a classifier


@dataclass(kw_only=True, eq=False)
class LabellingTrainingModule(TaskTrainingModule[LabellingSpec, LabellingNetwork, LabellingBatch]):
    """Trains networks that label each text or each word."""

    features: WordFeatures
    targets: (
        PackedSequences  # SPECIAL_TOKEN_COUNT plus the label's index; less where there is no label
    )
    validation: Pairs
    scorer: Scorer

    @cached_property
    def _label_counts(self) -> IndexArray:
        id_count = SPECIAL_TOKEN_COUNT + len(self.spec.labels)
        return np.bincount(self.targets.ids, minlength=id_count)[SPECIAL_TOKEN_COUNT:]

    @cached_property
    def _labels_per_example(self) -> IndexArray:
        is_label = self.targets.ids >= SPECIAL_TOKEN_COUNT
        return np.add.reduceat(is_label, self.targets.starts, dtype=np.int64)

    def initialize_weights(self) -> None:
        log_priors = torch.from_numpy(np.log(self._label_counts + 0.5))
        for network in self.members:
            network.output.bias.data.copy_(log_priors - log_priors.mean())

    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        lengths = self.features.word_ids.lengths
        return create_shuffled_batches(lengths, lengths, self.spec.config.batch_tokens, rng)

    def count_loss_terms(self, indices: IndexArray) -> int:
        return int(self._labels_per_example[indices].sum())

    def collate_batch(self, indices: IndexArray, device: torch.device) -> LabellingBatch:
        ids = self.targets.pad_rows(indices)
        if not self.spec.per_word:
            ids = ids[:, :1]
        labels = np.where(ids >= SPECIAL_TOKEN_COUNT, ids - SPECIAL_TOKEN_COUNT, _IGNORED_LABEL)
        words = self.features.create_batch(indices, device)
        return LabellingBatch(words, torch.as_tensor(labels, device=device))

    def compute_loss(self, network: LabellingNetwork, batch: LabellingBatch) -> Tensor:
        return nn.functional.cross_entropy(
            network(batch.words).flatten(0, 1),
            batch.labels.flatten(),
            ignore_index=_IGNORED_LABEL,
            reduction="sum",
            label_smoothing=self.spec.config.label_smoothing,
        )

    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        """Score the validation data, and store the tuned offsets in the networks."""
        spec, references = self.spec, self.validation.targets
        ensemble = LabellingEnsemble([LoadedModel(spec, self.networks)], device, threads)
        probabilities = ensemble.compute_probabilities(self.validation.sources)
        score, offsets = self.scorer(spec.labels, probabilities, references)
        if offsets is not None:
            for network in self.members:
                network.offsets.copy_(torch.as_tensor(offsets))
        index_by_label = {label: index for index, label in enumerate(spec.labels)}
        labels = " ".join(references).split(" ") if spec.per_word else references
        indices = np.array([index_by_label.get(label, -1) for label in labels])
        likelihoods = np.concatenate(probabilities)[np.arange(len(indices)), indices][indices >= 0]
        loss = -np.log(likelihoods.clip(_MIN_PROBABILITY)).mean()
        # On imbalanced labels, the lowest loss is often that of a model which predicts the priors.
        by_loss = len(labels) < _MIN_LABELS_TO_RANK_BY_SCORE and self.metric_name != "macro_f1"
        return ValidationResult(score, float(loss), by_loss)

    def score_baseline(self) -> Baseline:
        spec, references = self.spec, self.validation.targets
        majority_index = int(self._label_counts.argmax())
        one_hot = (np.arange(len(spec.labels)) == majority_index).astype(np.float32)
        lengths = [text.count(" ") + 1 if spec.per_word else 1 for text in references]
        probabilities = [np.broadcast_to(one_hot, (length, len(one_hot))) for length in lengths]
        score = self.scorer(spec.labels, probabilities, references).score
        description = f"always predicting {spec.labels[majority_index]!r}"
        return Baseline(description, score, len(references))


def create_labelling_module(
    job: LabellingJob, split: Split, label_counts: Counter[str], metric_name: str, scorer: Scorer
) -> LabellingTrainingModule:
    """Return the module for `split`, whose training labels are counted in `label_counts`."""
    training, initial_spec = split.training, job.initial_spec
    per_word, fixed = job.config_type.labels_each_token, job.collect_fixed_settings()
    vectors = initial_spec.vectors if initial_spec else job.load_vectors()
    if fixed.get("tune_vectors") and vectors is None:
        raise SeqloomError("--tune-vectors needs --vectors.")
    initial_labels = initial_spec.labels if initial_spec else []
    labels = list(dict.fromkeys([*initial_labels, *sorted(label_counts, key=get_label_sort_key)]))
    _validate_labels(labels, training.origin)

    by_letter = initial_spec.by_letter if initial_spec else is_unsegmented(training.sources)
    sentences = Sentences.from_texts(training.sources, per_word=per_word, by_letter=by_letter)
    counts, has_vector = sentences.count_words(), find_vector_rows(vectors, sentences.words) >= 0
    word_count = int(counts.sum())
    fixed.setdefault(
        "tune_vectors", vectors is not None and defaults.should_tune_vectors(word_count)
    )
    words, initial_weights = _initialize_vocabulary(job, split.fingerprint)
    trainable_counts = counts if fixed["tune_vectors"] else np.where(has_vector, 0, counts)
    min_count = _MIN_TAGGER_WORD_COUNT if per_word else _MIN_CLASSIFIER_WORD_COUNT
    words = words.add_words(_select_frequent_words(sentences.words, trainable_counts, min_count))
    letters = initial_spec.letters if initial_spec else Tokenizer(["characters"], [])
    letter_counts = Counter(letter for word in sentences.words for letter in truncate_word(word))
    letters.add_symbols(sorted(letter for letter, count in letter_counts.items() if count > 1))

    has_letter = np.array([any(map(str.isalpha, word)) for word in sentences.words], bool)
    coverage = int(counts[has_letter & has_vector].sum()) / max(1, int(counts[has_letter].sum()))
    corpus = defaults.CorpusStatistics(word_count, vectors.dim if vectors else 0, coverage)
    config = defaults.choose_config(corpus, job, fixed)
    spec = LabellingSpec(config, job.table.columns, words, letters, labels, vectors, by_letter)
    logger.info(f"Input:  {format_count(word_count, 'word')}, {len(counts):,} of them distinct")
    if vectors:
        _report_coverage(vectors, coverage, config.tune_vectors)
    frequencies = [f"{label} ({count:,})" for label, count in label_counts.most_common()]
    logger.info(f"Output: {format_list(frequencies)}")
    details = ["spelling features"] if config.spelling_width else []
    logger.info(describe_networks(config, *details))
    logger.info(describe_plan(config))
    return LabellingTrainingModule(
        spec=spec,
        fingerprint=split.fingerprint,
        metric_name=metric_name,
        initial_weights=initial_weights,
        features=WordFeatures(sentences, spec),
        targets=_encode_labels(training.targets, labels, sentences if per_word else None),
        validation=subsample_validation(
            split.validation,
            max_characters=_MAX_VALIDATION_CHARACTERS,
            max_rows=_MAX_VALIDATION_ROWS,
        ),
        scorer=scorer,
    )


def _initialize_vocabulary(
    job: LabellingJob, fingerprint: str
) -> tuple[HashedVocabulary, dict[str, Tensor] | None]:
    """Return the vocabulary to extend and the initial weights, whose embedding rows match it."""
    spec, weights = job.initial_spec, job.initial_weights
    if spec is None or weights is None:
        return HashedVocabulary.create_empty(fingerprint.encode()), None
    if job.is_resumed:  # the optimizer state depends on the order of the ids
        return spec.words, weights
    # Format 1 ordered words by count and first occurrence, which reveals sentences.
    words, previous_ids = spec.words.sort_by_hash()
    return words, {
        name: tensor[previous_ids] if name.endswith(_WORD_EMBEDDING_SUFFIX) else tensor
        for name, tensor in weights.items()
    }


def _validate_labels(labels: list[str], origin: str) -> None:
    if not 2 <= len(labels) <= MAX_LABELS:
        raise SeqloomError(
            f"The training data from {origin} have {format_count(len(labels), 'distinct label')} "
            f"({format_list([label[:30] for label in labels])}), and there must be 2 to "
            f"{MAX_LABELS:,}."
        )
    folded_counts = Counter(label.casefold() for label in labels)
    if variants := [repr(label) for label in labels if folded_counts[label.casefold()] > 1]:
        warn(f"These labels differ only in case, and are kept apart: {format_list(variants)}.")


def _select_frequent_words(words: Sequence[str], counts: IndexArray, min_count: int) -> list[str]:
    """Return the lower-case forms of `words` that occur at least `min_count` times."""
    totals: Counter[str] = Counter()
    for word, count in zip(words, counts.tolist(), strict=True):
        totals[word.lower()] += count
    return [word for word, count in totals.most_common(_MAX_VOCABULARY_SIZE) if count >= min_count]


def _report_coverage(vectors: Vectors, coverage: float, is_tuned: bool) -> None:
    shape, state = f"{len(vectors):,} x {vectors.dim}", "tuned" if is_tuned else "frozen"
    logger.info(f"Vectors: {shape}, {state}; {coverage:.0%} of the running words have one")
    if coverage < _MIN_COVERAGE:
        warn(f"Only {coverage:.0%} of the words have a vector. Are the vectors in this language?")


def _encode_labels(
    references: Sequence[str], labels: list[str], tagged_sentences: Sentences | None
) -> PackedSequences:
    """Return one label id for each text or, given `tagged_sentences`, for each of their words."""
    id_by_label = {label: index for index, label in enumerate(labels, SPECIAL_TOKEN_COUNT)}
    if tagged_sentences is None:
        return PackedSequences.from_lists([id_by_label[label]] for label in references)
    ids = np.zeros_like(tagged_sentences.word_ids.ids)
    ids[tagged_sentences.is_core] = [id_by_label[t] for tags in references for t in tags.split(" ")]
    return replace(tagged_sentences.word_ids, ids=ids)
