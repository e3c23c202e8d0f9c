"""Compare scoring with sacreBLEU and bleuscore, on WMT22's English-German outputs."""

import json
import re
import sys
import time
from pathlib import Path

import seqloom
from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    SEQLOOM,
    THREADS,
    create_run_directory,
    format_range,
    format_ratios,
    get_data_path,
    read_lines,
    report_result,
    run_command,
    write_lines,
)
from benchmarks.peers.environments import install_peer

_LINES = 100_000
_ROUNDS = 3  # for the fast commands
_SACREBLEU = [sys.executable, "-m", "sacrebleu"]


def _write_corpus(size: int | None) -> list[Path]:
    """Write a reference and two systems' outputs. An index makes each repeated line distinct."""
    directory, paths = create_run_directory(f"score-{size or 'wmt22'}"), []
    for name in ("ref.A", "hyp.Online-G", "hyp.Lan-Bridge"):
        texts = read_lines(get_data_path(f"mt_outputs/en-de/{name}.de.gz"))
        if size:
            texts = [f"{texts[index % len(texts)]} {index}" for index in range(size)]
        paths.append(write_lines(directory / name, texts))
    return paths


def _compare_commands(label: str, metric: str, files: list[Path], peer_run_count: int, *peer_flags):
    """Time seqloom and sacreBLEU on `files`. Return seqloom's results and sacreBLEU's output."""
    reference, *systems = files
    command = [*SEQLOOM, "score", *systems, "--ref", reference, "--metric", metric, "--json"]
    peer_command = [*_SACREBLEU, reference, "-i", *systems, "-m", metric, "-w", 12, *peer_flags]
    results = [
        run_command(*command, "--threads", THREADS) for _ in range(max(_ROUNDS, peer_run_count))
    ]
    peer_results = [run_command(*peer_command) for _ in range(peer_run_count)]
    for name, runs in [("seqloom", results), ("sacreBLEU", peer_results)]:
        memory = max(result.megabytes for result in runs)
        seconds = format_range((result.seconds for result in runs), 2)
        report_result(f"{label}, {name}'s command: seconds", f"{seconds}; {memory:,.0f} MB")
    peer_seconds = [peer_results[index % peer_run_count].seconds for index in range(len(results))]
    report_result("faster by", format_ratios(peer_seconds, [result.seconds for result in results]))
    return results[0].parse_last_json(), peer_results[0].log


def _compare_single_system(metric: str, size: int, repeats: int) -> list[Path]:
    for label, files, runs in [
        ("2,037 lines", _write_corpus(None)[:2], _ROUNDS * repeats),
        (f"{size:,} lines", _write_corpus(size)[:2], repeats),
    ]:
        scores, peer_output = _compare_commands(label, metric, files, runs, "--score-only")
        report_result(
            "scores differ by", f"{abs(scores[0]['score'] - float(peer_output.split()[-1])):.0e}"
        )
    return files


def measure_bleu(repeats: int, size: int = _LINES) -> None:
    reference, outputs = _compare_single_system("bleu", size, repeats)
    programs_by_name = {
        "seqloom": [sys.executable, "-m", "benchmarks.rows.scoring"],
        "bleuscore": [
            install_peer("bleuscore") / "python",
            BENCHMARK_DIRECTORY / "peers/in_bleuscore.py",
        ],
    }
    seconds = {}
    for name, program in programs_by_name.items():
        rounds = [
            run_command(*program, outputs, reference).parse_last_json()
            for _ in range(_ROUNDS * repeats)
        ]
        seconds[name] = [result["seconds"] for result in rounds]
        summary = f"{format_range(seconds[name], 2)}; BLEU {rounds[0]['score']:.9f}"
        report_result(f"{size:,} lines, {name} in process: seconds", summary)
    report_result("faster by", format_ratios(seconds["bleuscore"], seconds["seqloom"]))


def measure_chrf(repeats: int, size: int = _LINES) -> None:
    _compare_single_system("chrf", size, repeats)


def measure_bootstrap(repeats: int, size: int = _LINES) -> None:
    """Time the paired bootstrap of two systems with 1,000 resamples. sacreBLEU needs 6 GB."""
    flags = ["--paired-bs", "--format", "text", "--no-color"]
    scores, peer_output = _compare_commands(
        f"{size:,} lines", "bleu", _write_corpus(size), repeats, *flags
    )
    widths = [(result["interval"][1] - result["interval"][0]) / 2 for result in scores]
    for name, half_widths in [
        ("seqloom", widths),
        ("sacreBLEU", re.findall(r"± (\d+\.\d+)", peer_output)),
    ]:
        report_result(
            f"half of each interval, {name}", "; ".join(f"{float(h):.3f}" for h in half_widths)
        )


if __name__ == "__main__":  # times the first call in a new process, as for bleuscore
    score, (hypotheses, references) = (
        seqloom.bleu,
        (read_lines(Path(path)) for path in sys.argv[1:]),
    )
    start_time = time.perf_counter()
    result = score(hypotheses, references, threads=THREADS)
    print(json.dumps({"seconds": time.perf_counter() - start_time, "score": result.score}))
