"""Compare the BLEU of tuned OpenNMT-py with seqloom's in a half and a quarter of its time."""

from benchmarks.harness import (
    compute_test_bleu,
    format_cost,
    format_range,
    format_ratios,
    report_result,
)
from benchmarks.peers import opennmt
from benchmarks.rows.accuracy import translate_multi30k


def compare_with_opennmt(language: str, repeats: int) -> None:
    peer_results, results_by_divisor = [], {2: [], 4: []}
    for seed in range(1, repeats + 1):
        model, result = opennmt.train_model(
            f"opennmt-{language}", language, opennmt.TUNED_LSTM | {"seed": seed}
        )
        peer_results.append(
            (compute_test_bleu(opennmt.translate_test_set(model, language, alpha=1.0)[0]), result)
        )
        for divisor, results in results_by_divisor.items():
            flags = ["--minutes", round(result.seconds / divisor / 60, 3), "--seed", seed]
            results.append(translate_multi30k(f"race-{language}-{divisor}", language, *flags))
    scores, peer_runs = zip(*peer_results, strict=True)
    report_result(
        "OpenNMT-py, tuned: sacreBLEU", f"{format_range(scores)}; {format_cost(peer_runs)}"
    )
    for divisor, results in results_by_divisor.items():
        scores, runs = zip(*results, strict=True)
        speedup = format_ratios([run.seconds for run in peer_runs], [run.seconds for run in runs])
        report_result(
            f"seqloom in 1/{divisor} of the time: sacreBLEU",
            f"{format_range(scores)}; {format_cost(runs)}; {speedup}",
        )
