"""Measure the effects of pretrained vectors and of word order on a small classifier."""

import random
from typing import Any

import numpy as np

import seqloom
from seqloom.data.reviews import Review, generate_reviews, generate_unlabelled_text
from seqloom.demos import DemoContext

_CORPUS_SIZE, _TRAINING_SIZE, _VALIDATION_SIZE, _TEST_SIZE = 60_000, 800, 100, 600
_SEEDS = (1, 2, 3)  # a model this small has high variance between seeds


def run_demo(context: DemoContext) -> None:
    rng = random.Random(1)
    training_reviews = generate_reviews(_TRAINING_SIZE + _VALIDATION_SIZE, rng, unseen=False)
    test_reviews = generate_reviews(_TEST_SIZE, rng, unseen=True)
    print("Word vectors are learnt from unlabelled sentences.")
    corpus = generate_unlabelled_text(_CORPUS_SIZE, rng)
    vectors = seqloom.train_vectors(corpus, method="ppmi", dim=24, quiet=True)
    print(f"Classifiers then learn from {_TRAINING_SIZE} reviews, such as:")
    for review in training_reviews[:3]:
        print(f"  {review.label}  {review.text}")

    print(
        f"\nAccuracy on {_TEST_SIZE} reviews "
        "whose words of opinion were never in a training review:"
    )
    print(f"  {f'mean of {len(_SEEDS)} seeds':24}   all   plain  negated", flush=True)
    variants: dict[str, dict[str, Any]] = {
        "LSTM, frozen vectors": {"vectors": vectors},
        "LSTM, tuned vectors": {"vectors": vectors, "tune_vectors": True},
        "LSTM, random vectors": {},
        "mean of frozen vectors": {"vectors": vectors, "architecture": "mean"},
    }
    for name, options in variants.items():
        scores = np.mean(
            [
                _train_and_evaluate(context, name, seed, training_reviews, test_reviews, options)
                for seed in _SEEDS
            ],
            0,
        )
        print(f"  {name:24}" + "".join(f"{score:6.1f}% " for score in scores), flush=True)
    print("\nFrozen vectors carry what was learnt over to unseen words. Tuning moves only the")
    print("words that training saw, and random vectors say nothing of the others. A mean ignores")
    print('order, so it cannot get all of "good", "bad", "not good" and "not bad" right.')


def _train_and_evaluate(
    context: DemoContext,
    name: str,
    seed: int,
    training_reviews: list[Review],
    test_reviews: list[Review],
    options: dict[str, Any],
) -> list[float]:
    """Return the accuracy on all `test_reviews`, and on their plain and negated subsets."""
    model = context.train_model(
        "classify",
        training_reviews[_VALIDATION_SIZE:],
        f"{name.replace(',', '').replace(' ', '-').lower()}-{seed}",
        valid=training_reviews[:_VALIDATION_SIZE],
        width=32,
        spelling_width=0,
        networks=1,
        epochs=20,
        batch_tokens=400,
        learning_rate=0.01,
        dropout=0.0,
        seed=seed,
        threads=1,  # these matrices are too small to benefit from more threads
        **options,
    )
    result = model.evaluate(test_reviews, by="3")
    return [
        subset["accuracy"] for subset in (result, result.groups["plain"], result.groups["negated"])
    ]
