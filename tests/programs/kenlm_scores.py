"""Write tests/fixtures/kenlm. Run it with SEQLOOM_DATA set, where kenlm 0.3.0 is installed."""

import gzip
import json
import os
import random
from pathlib import Path

import kenlm

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "fixtures/kenlm"
PUBLIC_MODELS = ["kenlm_test.arpa", "kenlm_test_nounk.arpa", "en_us_3gram.arpa.gz"]
rng = random.Random(0)


def generate_model():
    """Return a 5-gram model, pruned at random so that some n-grams lack their suffixes."""
    words = ["a", "an", "and", "né", "den", "dean"]
    orders = [[(word,) for word in ["<unk>", "<s>", "</s>", *words]]]
    for _ in range(4):
        extensions = [
            (*g, w) for g in orders[-1] if g[-1] != "</s>" for w in [*words, "<unk>", "</s>"]
        ]
        # KenLM accepts only a few n-grams without a suffix.
        with_suffix = [ngram for ngram in extensions if ngram[1:] in orders[-1]]
        orders.append(
            sorted(
                {*rng.sample(with_suffix, min(36, len(with_suffix))), *rng.sample(extensions, 5)}
            )
        )
    lines = ["\\data\\", *(f"ngram {n}={len(ngrams)}" for n, ngrams in enumerate(orders, 1))]
    for n, ngrams in enumerate(orders, 1):
        lines.append(f"\n\\{n}-grams:")
        for ngram in ngrams:
            backoff = f"\t{rng.uniform(-1, 0):.3f}" if n < 5 and rng.random() < 0.8 else ""
            lines.append(f"{rng.uniform(-3, -0.1):.3f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "\n\\end\\\n"])


def score_sentences(path, sentence_count):
    """Score sentences that concatenate the model's n-grams, so that high orders are exercised."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    ngrams = [line.split("\t")[1] for line in content.decode().splitlines() if "\t" in line]
    model, scores = kenlm.Model(str(path)), {}
    for _ in range(sentence_count):
        words = " ".join(rng.choices([*ngrams, "zzyzxq"], k=rng.randint(0, 4))).split()
        text = " ".join(word for word in words if word not in ("<s>", "</s>"))
        scores[text] = [round(log_prob, 5) for log_prob, _, _ in model.full_scores(text)]
    return scores


(OUTPUT_DIRECTORY / "invented.arpa").write_text(generate_model(), "utf-8")
results = {"invented.arpa": score_sentences(OUTPUT_DIRECTORY / "invented.arpa", 100)}
results |= {
    name: score_sentences(Path(os.environ["SEQLOOM_DATA"]) / "audio/lm" / name, 25)
    for name in PUBLIC_MODELS
}
(OUTPUT_DIRECTORY / "scores.json").write_text(
    json.dumps(results, ensure_ascii=False) + "\n", "utf-8"
)
