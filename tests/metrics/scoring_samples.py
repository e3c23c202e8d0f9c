"""Provide the sample texts that the scoring tests share."""

import random

OUTPUTS = ["le café est très chaud ce matin", "", "où est la gare, s'il vous plaît ?", "à bientôt"]
REFERENCES = ["le café est très bon ce matin", "oui", "où est la gare, je vous prie ?", "à bientôt"]
ALL_METRICS = "bleu,chrf,chrf++,wer,cer,exact,rouge-l,cider-d"


def encode_lines(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def generate_systems(lines, seed, error_rates=(0.3, 0.3)):
    rng = random.Random(seed)
    references = [rng.choices("abcdefghij", k=rng.randint(5, 12)) for _ in range(lines)]
    return [
        [" ".join("x" if rng.random() < rate else word for word in line) for line in references]
        for rate in (*error_rates, 0)
    ]
