"""Compare greedy search, beam search and length normalisation on known probabilities."""

import random
from statistics import fmean
from typing import Any

import seqloom
from seqloom.data.visits import Visit, generate_visits, sample_pairs
from seqloom.demos import DemoContext
from seqloom.evaluation.verdict import Verdict

_TEST_SIZE, _VALIDATION_SIZE = 450, 30
_ALPHAS, _BEAM = (0, 0.7, 1), 10


def run_demo(context: DemoContext) -> None:
    rng = random.Random(1)
    visits = generate_visits(rng)
    test_visits, training_visits = visits[:_TEST_SIZE], visits[_TEST_SIZE:]
    present_visits = [visit for visit in test_visits if visit.is_present]
    print(f'A toy language with known probabilities. "{present_visits[0].french}" is:')
    for text, probability in present_visits[0].get_translation_probabilities(noisy=False).items():
        if probability:
            print(f"  {probability:.2f}  {text}", flush=True)

    clean_model = _train_translator(context, training_visits, rng, noisy=False)
    pairs = sample_pairs(present_visits, 1, rng, noisy=False)
    print(
        f"\nOn {len(present_visits)} unseen present-tense sentences, "
        "each with one reference drawn so:"
    )
    print("  beam  finds the likeliest  wrong  search errors  model errors")
    for beam in (1, 2, 3):
        diagnosis = clean_model.diagnose(pairs, beam=beam, alpha=0, sweep=False)
        outputs = [case.output.text for case in diagnosis.evaluation.cases]
        print(
            f"  {beam:4}  {_compute_mode_accuracy(present_visits, outputs):19.1%}  "
            f"{len(diagnosis.mistakes):5}  "
            f"{diagnosis.verdicts[Verdict.SEARCH]:13}  {diagnosis.verdicts[Verdict.MODEL]:12}"
        )
    print('Greedy search takes "is", the likelier word, and so misses "visits".', flush=True)

    noisy_model = _train_translator(context, training_visits, rng, noisy=True)
    print(
        f"\nOutputs are ranked by log P / length^alpha. "
        f"With beam {_BEAM}, on {_TEST_SIZE} sentences:"
    )
    print("         trained on clean data   trained with 35% of the time phrases missing")
    print("  alpha  equals the likeliest    keeps the phrase   BLEU")
    texts, references = (
        [visit.french for visit in test_visits],
        sample_pairs(test_visits, 1, rng, noisy=False),
    )
    for alpha in _ALPHAS:
        mode_accuracy = _compute_mode_accuracy(
            test_visits, clean_model.predict(texts, beam=_BEAM, alpha=alpha)
        )
        result = noisy_model.evaluate(references, beam=_BEAM, alpha=alpha)
        phrase_recall = fmean(
            map(
                Visit.mentions_month,
                test_visits,
                (case.output.text for case in result.cases),
                strict=True,
            )
        )
        print(f"  {alpha:5}  {mode_accuracy:20.1%}    {phrase_recall:16.1%}  {result['bleu']:5.1f}")
    print("So the best alpha depends on the data. `seqloom diagnose` finds it for yours.")

    report_path = context.output_directory / "diagnosis.html"
    seqloom.write_report(clean_model.diagnose(pairs, beam=1, alpha=0, attention=True), report_path)
    print(f"\nGreedy search is diagnosed in {report_path}")


def _train_translator(
    context: DemoContext, visits: list[Visit], rng: random.Random, *, noisy: bool
) -> Any:
    # Many references per input make validation select the checkpoint with accurate probabilities.
    return context.train_model(
        "translate",
        sample_pairs(visits[_VALIDATION_SIZE:], 12, rng, noisy=noisy),
        "noisy" if noisy else "clean",
        valid=sample_pairs(visits[:_VALIDATION_SIZE], 40, rng, noisy=noisy),
        source_units="symbols",
        target_units="symbols",
        width=64,
        encoder_layers=1,
        decoder_layers=1,
        epochs=2,
        batch_tokens=500,
        learning_rate=0.003,
        threads=1,  # these matrices are too small to benefit from more threads
        label_smoothing=0.0,
    )


def _compute_mode_accuracy(visits: list[Visit], outputs: list[str]) -> float:
    """Return the fraction of `outputs` that are the most probable translation."""
    return fmean(
        visit.best_translation == text for visit, text in zip(visits, outputs, strict=True)
    )
