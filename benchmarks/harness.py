"""Run and time commands, locate data sets, and record results."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import sacrebleu

from seqloom.data import text as text_files

THREADS = min(2, os.process_cpu_count())
BENCHMARK_DIRECTORY = Path(__file__).parent
WORK_DIRECTORY = BENCHMARK_DIRECTORY.parent / ".bench"
SEQLOOM = [sys.executable, "-m", "seqloom"]

_ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "",  # otherwise start-up times include bytecode compilation
    "OMP_NUM_THREADS": str(THREADS),
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",  # OpenNMT-py and Yoyodyne pickle their checkpoints
}
_results: list[dict] = []


@dataclass(frozen=True)
class CommandResult:
    """A result holds a command's wall time, peak memory and combined output."""

    seconds: float
    megabytes: float  # peak resident memory
    log: str

    def parse_last_json(self):
        return json.loads(self.log.splitlines()[-1])


def run_command(*command, cwd=None, environment=None) -> CommandResult:
    """Run `command` with `environment` added, and exit if it fails."""
    arguments = list(map(str, command))
    process = subprocess.run(
        [sys.executable, "-IS", BENCHMARK_DIRECTORY / "measure_command.py", *arguments],
        cwd=cwd,
        env=os.environ | _ENVIRONMENT | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{process.stdout.decode()[-3000:]}")
    log, _, measurements = process.stdout.decode().rstrip().rpartition("\n")
    seconds, kilobytes = map(float, measurements.split())
    return CommandResult(seconds, kilobytes / 1024, log)


def time_call(function, *arguments, **keywords):
    """Call `function`, and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start_time, result


def get_data_root() -> Path:
    if "SEQLOOM_DATA" not in os.environ:
        sys.exit("Set SEQLOOM_DATA to the data directory that docs/performance.md describes.")
    return Path(os.environ["SEQLOOM_DATA"]).resolve()


def get_data_path(name: str) -> Path:
    return get_data_root() / "text" / name


def get_audio_directory() -> Path:
    return get_data_root() / "audio"


def get_multi30k_paths(split: str, language: str) -> list[Path]:
    return [get_data_path(f"multi30k/{split}.{side}.gz") for side in (language, "en")]


def read_lines(path: Path) -> list[str]:
    return text_files.read_lines(path, "utf-8")


def write_lines(path: Path, texts) -> Path:
    path.write_text("".join(f"{text}\n" for text in texts), "utf-8")
    return path


def create_run_directory(name: str) -> Path:
    directory = WORK_DIRECTORY / "runs" / name
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def train_model(
    name: str, files, valid, *flags, task: str = "translate"
) -> tuple[Path, CommandResult]:
    """Train seqloom through its command line."""
    model = create_run_directory(name)
    validation = [argument for path in valid for argument in ("--valid", path)]
    command = [*SEQLOOM, "train", task, *files, *validation, "--threads", THREADS]
    result = run_command(*command, "--out", model, *flags)
    (model / "log.txt").write_text(result.log, "utf-8")
    return model, result


def compute_test_bleu(outputs: list[str]) -> float:
    return sacrebleu.corpus_bleu(
        outputs, [read_lines(get_data_path("multi30k/test2016.en.gz"))]
    ).score


def format_range(values, digits: int = 1) -> str:
    """Format the mean of `values` and, if there are several, their range."""
    values = list(values)
    mean = f"{statistics.fmean(values):,.{digits}f}"
    if len(values) == 1:
        return mean
    return f"{mean} ({min(values):,.{digits}f} to {max(values):,.{digits}f}, n={len(values)})"


def format_ratios(numerators, denominators) -> str:
    return format_range((a / b for a, b in zip(numerators, denominators, strict=True)), 2) + "x"


def format_cost(results: list[CommandResult]) -> str:
    seconds = max(result.seconds for result in results)
    megabytes = max(result.megabytes for result in results)
    return f"at most {seconds:.1f} s and {megabytes:,.0f} MB"


def report_result(label: str, text: str, **values) -> None:
    """Print one result, and record it for the JSON file with any unformatted `values`."""
    print(f"{label:<51} {text}", flush=True)
    _results.append({"label": label, "text": text, "values": values})


def pop_results() -> list[dict]:
    """Return the results that were recorded since the previous call."""
    results = _results.copy()
    _results.clear()
    return results
