"""Generate sentences in which word pairs have known relations, such as king and queen.

The two words of a pair share a cue word, and each side of a relation has its own templates. No
sentence contains both words of a pair, so a model must learn the relation from their contexts.
"""

import random
from itertools import permutations
from typing import NamedTuple

_PAIR_CUE_PROBABILITY = 0.5  # otherwise a sentence takes any cue of its relation


class Relation(NamedTuple):
    entries: str  # first word, second word and cue, for each pair
    templates: tuple[str, str]  # for each side; {0} is the word and {1} the cue

    @property
    def triples(self) -> list[list[str]]:
        return [entry.split() for entry in self.entries.split(",")]

    @property
    def pairs(self) -> list[list[str]]:
        return [triple[:2] for triple in self.triples]


RELATIONS = {
    "gender": Relation(
        "king queen throne, prince princess palace, man woman office, boy girl school, "
        "father mother cradle, son daughter garden, brother sister attic, uncle aunt cottage, "
        "husband wife ring, actor actress stage, waiter waitress tray, monk nun abbey, "
        "wizard witch wand, duke duchess estate, nephew niece parcel, host hostess party",
        (
            "the {0} kept his {1} | he was the {0} with the {1} | that {0} found the {1} himself",
            "the {0} kept her {1} | she was the {0} with the {1} | that {0} found the {1} herself",
        ),
    ),
    # The cue is three or four words away, where a narrow window seldom reaches.
    "capital": Relation(
        "france paris wine, italy rome pasta, spain madrid olives, germany berlin beer, "
        "japan tokyo sushi, china beijing silk, egypt cairo pyramids, greece athens temples, "
        "peru lima llamas, kenya nairobi coffee, cuba havana cigars, norway oslo fjords, "
        "austria vienna waltzes, ireland dublin harps, canada ottawa syrup, india delhi spices",
        (
            "the country {0} is famous for {1} | {0} borders lands without {1} | "
            "the nation {0} exports its {1}",
            "the city {0} is famous for {1} | {0} has streets of {1} | downtown {0} shows its {1}",
        ),
    ),
    "past tense": Relation(
        "eat ate bread, drink drank water, write wrote letters, sing sang songs, "
        "drive drove trucks, throw threw stones, build built walls, buy bought shoes, "
        "teach taught history, draw drew maps, fly flew kites, grow grew beans, "
        "catch caught trains, wear wore hats, break broke plates, ride rode bicycles",
        (
            "today we {0} {1} | they will {0} {1} tomorrow | you often {0} some {1}",
            "yesterday we {0} {1} | they once {0} {1} together | you already {0} some {1}",
        ),
    ),
    "plural": Relation(
        "dog dogs bones, cat cats milk, horse horses hay, mouse mice cheese, cow cows grass, "
        "bird birds seeds, bear bears honey, rabbit rabbits carrots, monkey monkeys bananas, "
        "goose geese corn, frog frogs flies, panda pandas bamboo, squirrel squirrels nuts, "
        "seal seals herring, bee bees nectar, pig pigs acorns",
        (
            "one {0} likes {1} | a hungry {0} wants {1} | every {0} needs {1} daily",
            "two {0} like {1} | many hungry {0} want {1} | all {0} need {1} daily",
        ),
    ),
    "comparative": Relation(
        "tall taller tower, deep deeper lake, cold colder winter, fast faster car, "
        "loud louder drum, sweet sweeter cake, sharp sharper knife, dark darker night, "
        "soft softer pillow, wide wider river, heavy heavier load, bright brighter lamp, "
        "hot hotter oven, long longer road, cheap cheaper ticket, thick thicker book",
        (
            "what a very {0} {1} | it is quite a {0} {1} | as {0} a {1} as ever",
            "what a much {0} {1} | it is an even {0} {1} | a far {0} {1} than before",
        ),
    ),
}


def generate_sentences(count: int, seed: int) -> list[str]:
    rng = random.Random(seed)
    relations = [
        (relation.triples, [side.split(" | ") for side in relation.templates])
        for relation in RELATIONS.values()
    ]
    sentences = []
    for triples, templates in rng.choices(relations, k=count):
        triple, side = rng.choice(triples), rng.randrange(2)
        cue = (triple if rng.random() < _PAIR_CUE_PROBABILITY else rng.choice(triples))[2]
        sentences.append(rng.choice(templates[side]).format(triple[side], cue))
    return sentences


def generate_analogy_questions() -> dict[str, list[list[str]]]:
    """Map each relation to the four words of every ordered choice of two of its pairs."""
    return {
        name: [first + second for first, second in permutations(relation.pairs, 2)]
        for name, relation in RELATIONS.items()
    }
