"""Generate labelled reviews, and unlabelled text for training their word vectors."""

import random
from itertools import cycle
from typing import NamedTuple

_SUBJECTS = "film meal hotel service book concert room show café museum play album".split()
_POSITIVE_WORDS = (
    "good great excellent lovely superb wonderful pleasant brilliant fine charming delightful "
    "splendid marvellous fantastic terrific admirable enjoyable impressive magnificent stunning"
).split()
_NEGATIVE_WORDS = (
    "bad awful terrible poor dreadful horrible nasty dull boring lousy "
    "dismal atrocious appalling mediocre tedious shoddy miserable abysmal dire woeful"
).split()
_REACTIONS = {True: "smiled", False: "frowned"}
_SPEAKERS = [
    "critics editors scholars curators judges professors".split(),
    "children teenagers students campers skaters gamers".split(),
    "tourists guests diners shoppers drivers sailors".split(),
    "aunts uncles neighbours cousins grandparents friends".split(),
    "actors singers painters dancers poets drummers".split(),
]
_TEMPLATES = (
    "the {thing} was {opinion}",
    "this {thing} is {opinion}",
    "I found the {thing} {opinion}",
)
_NEGATION_PROBABILITY, _MATCHING_REACTION_PROBABILITY = 0.35, 0.6


class Review(NamedTuple):
    text: str
    label: str
    wording: str  # "plain" or "negated"


def generate_reviews(count: int, rng: random.Random, *, unseen: bool) -> list[Review]:
    """Return `count` reviews. `unseen` selects the held-out half of the opinion words."""
    reviews = []
    for _ in range(count):
        is_positive, is_negated = rng.random() < 0.5, rng.random() < _NEGATION_PROBABILITY
        words = _POSITIVE_WORDS if is_positive else _NEGATIVE_WORDS
        word = rng.choice(words[1::2] if unseen else words[::2])
        opinion = rng.choice(["", "very ", "really "]) + word
        if is_negated:
            opinion = f"not {opinion}"
        text = rng.choice(_TEMPLATES).format(thing=rng.choice(_SUBJECTS), opinion=opinion)
        label = "positive" if is_positive != is_negated else "negative"
        reviews.append(Review(text, label, "negated" if is_negated else "plain"))
    return reviews


def generate_unlabelled_text(count: int, rng: random.Random) -> list[str]:
    """Return unlabelled sentences in which, as in real text, antonyms have similar contexts.

    The speakers are independent of an opinion word's polarity. Only the last word correlates with
    it.
    """
    speakers = dict(zip(_POSITIVE_WORDS + _NEGATIVE_WORDS, cycle(_SPEAKERS)))
    sentences = []
    for _ in range(count):
        is_positive = rng.random() < 0.5
        word = rng.choice(_POSITIVE_WORDS if is_positive else _NEGATIVE_WORDS)
        first, second = rng.sample(speakers[word], 2)
        reaction = _REACTIONS[is_positive == (rng.random() < _MATCHING_REACTION_PROBABILITY)]
        sentences.append(f"{first} and {second} said {word} and {reaction}")
    neutral_sentences = (
        rng.choice(_TEMPLATES).format(thing=rng.choice(_SUBJECTS), opinion="there")
        for _ in range(count // 20)
    )
    return [*sentences, *neutral_sentences]
