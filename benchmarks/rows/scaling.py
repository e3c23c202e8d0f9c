"""Measure how training and data preparation scale with CPU contention and data size."""

import json
import random
import string
import subprocess
import sys

from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    create_run_directory,
    format_range,
    format_ratios,
    get_multi30k_paths,
    read_lines,
    report_result,
    run_command,
    train_model,
    write_lines,
)

_ROUNDS = 2
_TABLE_ROWS = 1_000_000


def measure_contention(repeats: int) -> None:
    directory = create_run_directory("busy-data")
    files = [
        write_lines(directory / path.stem, read_lines(path)[:8_000])
        for path in get_multi30k_paths("train", "fr")
    ]

    def time_training() -> float:
        """Return the training time without start-up, which uses one core and lowers the ratio."""
        model, _ = train_model("busy", files, [], "--epochs", 1, "--width", 128)
        history = json.loads((model / "training.json").read_text())["position"]["history"]
        return history[-1]["seconds"] - history[0]["seconds"]

    idle_seconds, busy_seconds = [], []
    for _ in range(_ROUNDS * repeats):
        idle_seconds.append(time_training())
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
            try:
                busy_seconds.append(time_training())
            finally:
                busy_process.kill()
    report_result(
        "seconds alone; beside a busy process",
        f"{format_range(idle_seconds)}; {format_range(busy_seconds)}",
    )
    report_result("slower by", format_ratios(busy_seconds, idle_seconds))


def measure_preparation(repeats: int) -> None:
    directory, measured = create_run_directory("scale"), {}
    for factor in (1, 10):
        files = [
            # A number makes each copy's rows distinct.
            write_lines(
                directory / path.stem,
                (f"{copy} {text}" for copy in range(factor) for text in read_lines(path)),
            )
            for path in get_multi30k_paths("train", "fr")
        ]
        rounds = [
            run_command(
                sys.executable, "-m", "benchmarks.rows.preparation", *files
            ).parse_last_json()
            for _ in range(repeats)
        ]
        seconds, megabytes, bytes_per_token = measured[factor] = list(zip(*rounds, strict=True))
        summary = f"{format_range(seconds)} s; {format_range(megabytes, 0)} MB at the peak"
        summary += f"; {bytes_per_token[0]:.1f} bytes a token kept"
        report_result(f"preparing {factor} x 29,000 rows", summary)
    report_result(
        "time; memory", "; ".join(format_ratios(measured[10][i], measured[1][i]) for i in (0, 1))
    )


def measure_large_table(repeats: int) -> None:
    """Read and split a generated two-column table, each time in a new process."""
    rng = random.Random(0)
    words = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(9_999)
    ]
    sentences = (" ".join(rng.choices(words, k=rng.randint(4, 12))) for _ in range(_TABLE_ROWS))
    rows = (f"{sentence}\t{sentence[::-1]}" for sentence in sentences)
    path = write_lines(create_run_directory("million-rows") / "table.tsv", rows)
    script = BENCHMARK_DIRECTORY / "workers/read_table.py"
    results = [run_command(sys.executable, script, path) for _ in range(repeats)]
    records = [result.parse_last_json() for result in results]
    report_result(
        "table", f"{records[0]['row_count']:,} rows, {path.stat().st_size / 2**20:.0f} MB"
    )
    for step in ("read", "split"):
        seconds = [record[f"{step}_seconds"] for record in records]
        report_result(f"{step}, s", format_range(seconds, 2), seconds=seconds)
    megabytes = [result.megabytes for result in results]
    report_result("peak memory of the process, MB", format_range(megabytes, 0), megabytes=megabytes)
    path.unlink()
