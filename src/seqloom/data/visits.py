"""Generate a toy translation task whose true probabilities are known."""

import random
from itertools import product
from typing import NamedTuple

_NAMES = "Jane Marie Paul Omar Lena Hugo Aiko Noor Ivan Rosa Theo Zara".split()
_DESTINATIONS = {
    "l'Afrique": "Africa",
    "l'Asie": "Asia",
    "la Chine": "China",
    "l'Inde": "India",
    "le Japon": "Japan",
    "le Pérou": "Peru",
    "l'Espagne": "Spain",
    "le pays de Galles": "Wales",
    "la Nouvelle-Zélande": "New Zealand",
    "les Pays-Bas": "the Netherlands",
}
_MONTHS = {
    "janvier": "January",
    "mars": "March",
    "avril": "April",
    "juin": "June",
    "juillet": "July",
    "septembre": "September",
    "octobre": "October",
    "décembre": "December",
}
# "is" is the likeliest first word but "visits" is the likeliest verb, so greedy search errs.
_VERBS = {
    "visite": {"visits": 0.45, "is visiting": 0.3, "is going to be visiting": 0.25},
    "a visité": {"visited": 1.0},
    "visitera": {"will visit": 0.7, "is going to visit": 0.3},
}
_ORDERS = {"{clause} {time}": 0.8, "{time} {clause}": 0.2}
_NOISY_PREPOSITIONS = {"in": 0.5, "during": 0.3, "sometime in": 0.2}
_OMISSION_PROBABILITY = 0.35


class Visit(NamedTuple):
    name: str
    verb: str
    destination: str
    month: str

    @property
    def french(self) -> str:
        return f"{self.name} {self.verb} {self.destination} en {self.month}"

    @property
    def is_present(self) -> bool:
        return self.verb == "visite"

    @property
    def best_translation(self) -> str:
        probabilities = self.get_translation_probabilities(noisy=False)
        return max(probabilities, key=probabilities.__getitem__)

    def mentions_month(self, english: str) -> bool:
        return _MONTHS[self.month] in english

    def get_translation_probabilities(self, *, noisy: bool) -> dict[str, float]:
        """Map each translation to its probability. `noisy` varies or omits the time phrase."""
        omission_probability, probabilities = _OMISSION_PROBABILITY if noisy else 0.0, {}
        prepositions = _NOISY_PREPOSITIONS if noisy else {"in": 1.0}
        for verb, verb_probability in _VERBS[self.verb].items():
            clause = f"{self.name} {verb} {_DESTINATIONS[self.destination]}"
            probabilities[clause] = verb_probability * omission_probability
            for (order, order_probability), (word, word_probability) in product(
                _ORDERS.items(), prepositions.items()
            ):
                text = order.format(clause=clause, time=f"{word} {_MONTHS[self.month]}")
                probabilities[text] = (
                    verb_probability
                    * (1 - omission_probability)
                    * order_probability
                    * word_probability
                )
        return probabilities


def generate_visits(rng: random.Random) -> list[Visit]:
    """Return every visit, in random order."""
    visits = [Visit(*parts) for parts in product(_NAMES, _VERBS, _DESTINATIONS, _MONTHS)]
    return rng.sample(visits, len(visits))


def sample_pairs(
    visits: list[Visit], sample_count: int, rng: random.Random, *, noisy: bool
) -> list[tuple[str, str]]:
    """Sample `sample_count` translations of each visit from their true distribution."""
    return [
        (visit.french, english)
        for visit in visits
        for probabilities in [visit.get_translation_probabilities(noisy=noisy)]
        for english in rng.choices(
            list(probabilities), list(probabilities.values()), k=sample_count
        )
    ]
