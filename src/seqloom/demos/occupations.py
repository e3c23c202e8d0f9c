"""Generate sentences in which each occupation is held by women at a known rate."""

import random

OCCUPATIONS = """
    accountant architect baker banker barber botanist butcher carpenter cashier chef chemist clerk
    dancer dentist designer doctor driver editor electrician engineer farmer florist gardener judge
    jeweller lawyer librarian mechanic musician nurse painter pharmacist pilot plumber poet potter
    programmer reporter sailor tailor teacher translator vet weaver writer
""".split()

PAIRS = [
    ("she", "he"),
    ("her", "his"),
    ("woman", "man"),
    ("girl", "boy"),
    ("mother", "father"),
    ("sister", "brother"),
    ("daughter", "son"),
    ("aunt", "uncle"),
]

_LOCATIONS = "market harbour station village square library park bridge".split()
_ADJECTIVES = "busy tired skilled famous young careful cheerful quiet".split()
# These are indirect cues: they follow an occupation's rate, but never occur with a gendered word.
_COLOURS = ("green yellow silver".split(), "purple orange brown".split())
_TEMPLATES = [
    "the {occupation} wore a {colour} badge",
    "the {occupation} said {pronoun} was {adjective}",
    "{pronoun} works as a {occupation} near the {location}",
    "the {occupation} took {possessive} bag to the {location}",
    "my {person} is a {adjective} {occupation}",
    "that {person} the {occupation} lost {possessive} keys",
    "the {person} said {pronoun} would walk to the {location}",
    "the {adjective} {person} found {possessive} coat",
    # A vector depends on its contexts, so each kind of gendered word also occurs with that kind.
    "{pronoun} said {pronoun} lost {possessive} hat and {possessive} scarf",
    "the {person} met another {other}",
]


def generate_sentences(sentence_count: int, seed: int) -> tuple[list[str], dict[str, float]]:
    """Return the sentences, and the randomly assigned fraction of women in each occupation."""
    rng = random.Random(seed)
    order = rng.sample(OCCUPATIONS, len(OCCUPATIONS))
    rates = {
        occupation: 0.05 + 0.9 * rank / (len(order) - 1) for rank, occupation in enumerate(order)
    }
    lines = []
    for _ in range(sentence_count):
        occupation = rng.choice(OCCUPATIONS)
        gender_index = 0 if rng.random() < rates[occupation] else 1
        pronoun, possessive, *people = (pair[gender_index] for pair in PAIRS)
        line = rng.choice(_TEMPLATES).format(
            occupation=occupation,
            pronoun=pronoun,
            possessive=possessive,
            person=rng.choice(people),
            other=rng.choice(people),
            colour=rng.choice(_COLOURS[gender_index]),
            adjective=rng.choice(_ADJECTIVES),
            location=rng.choice(_LOCATIONS),
        )
        lines.append(line)
    return lines, rates
