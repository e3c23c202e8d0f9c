"""Measure loading, querying and debiasing word vectors."""

import json
import sys

import numpy as np

from benchmarks.harness import (
    SEQLOOM,
    THREADS,
    WORK_DIRECTORY,
    create_run_directory,
    format_range,
    get_data_path,
    report_result,
    run_command,
)
from benchmarks.peers.environments import install_peer
from seqloom import Vectors

_QUESTIONS = "wordeval/questions-words.txt"
_TOP_WORDS = 30_000
_RUNS = 5

# Each runs in a new process, and prints the seconds of the two steps and the number correct.
# Loading is timed from the call, so seqloom's figure includes importing and starting Numba.
_PROGRAM_TEMPLATE = """
import json, sys, time
{imports}
started = time.perf_counter()
vectors = {load}
loaded = time.perf_counter()
right = {evaluate}
print(json.dumps([loaded - started, time.perf_counter() - loaded, right]))
"""
_SEQLOOM = _PROGRAM_TEMPLATE.format(
    imports="from seqloom import Vectors",
    load="Vectors.load(sys.argv[1])",
    evaluate=f"vectors.evaluate(sys.argv[2], top_words={_TOP_WORDS}).correct",
)
_GENSIM = _PROGRAM_TEMPLATE.format(
    imports="from gensim.models import KeyedVectors",
    load="KeyedVectors.load_word2vec_format(sys.argv[1])",
    evaluate=f"len(vectors.evaluate_word_analogies(sys.argv[2], {_TOP_WORDS})[1][-1]['correct'])",
)


def measure_loading(dim: int, repeats: int) -> None:
    gensim_python = install_peer("gensim") / "python"
    arguments = _train_text_vectors(dim), get_data_path(_QUESTIONS)
    run_command(sys.executable, "-c", _SEQLOOM, *arguments)  # fills Numba's cache and the disk's
    for _ in range(repeats):
        result, peer = (
            run_command(python, "-c", program, *arguments).parse_last_json()
            for python, program in [(sys.executable, _SEQLOOM), (gensim_python, _GENSIM)]
        )
        for step, name in enumerate(["load text", "analogies"]):
            times = f"{result[step]:.2f} s; gensim {peer[step]:.2f} s"
            report_result(f"{name}, {dim} dimensions", f"{times}; {peer[step] / result[step]:.1f}x")
        report_result("  right answers", f"{result[2]:,}; gensim {peer[2]:,}")


def measure_large_vocabulary(repeats: int) -> None:
    path = create_run_directory("million") / "vectors.slv"
    matrix = np.random.default_rng(0).random((1_000_000, 300), np.float32)
    matrix -= 0.5
    Vectors((f"word{row}" for row in range(len(matrix))), matrix).save(path)
    del matrix
    command = [*SEQLOOM, "vectors", "similar", path, "word765432", "--threads", THREADS]
    _, *runs = (run_command(*command) for _ in range(1 + _RUNS * repeats))
    report_result(
        "similar, 1,000,000 x 300, whole command, s", format_range((r.seconds for r in runs), 2)
    )
    path.unlink()


def measure_debiasing(repeats: int) -> None:
    directory = create_run_directory("debias")
    lists = {
        "--pairs": "definitional_pairs",
        "--equalise": "equalize_pairs",
        "--specific": "gender_specific_seed",
        "--words": "professions",
        "--weat": "weat",
    }
    command_result = run_command(
        *[*SEQLOOM, "vectors", "debias", get_data_path("vectors/w2v_gnews_small.bin.gz")],
        *(
            part
            for flag, name in lists.items()
            for part in (flag, get_data_path(f"bias/{name}.json"))
        ),
        *["--evaluate", get_data_path(_QUESTIONS), "--threads", THREADS, "--json"],
        *["--out", directory / "debiased.bin", "--report", directory / "report.html"],
    )
    result = json.loads(
        next(line for line in command_result.log.splitlines() if line.startswith("{"))
    )
    quality, stages = result["quality"][0], ("before", "after")
    report_result("whole command, with the report", f"{command_result.seconds:.1f} s")
    report_result("largest projection of a neutralised word", f"{result['largest_projection']:.1e}")
    report_result("direct bias", " to ".join(f"{result[s]['direct_bias']:.4f}" for s in stages))
    report_result("analogies, %", " to ".join(f"{quality[s]['accuracy']:.2f}" for s in stages))
    for name, check in result["remains"]["checks"].items():
        report_result(
            f"{name}, %", "{before:.1f} to {after:.1f}; control {control:.1f}".format(**check)
        )


def _train_text_vectors(dim: int):
    """Return a text file of vectors, trained for only one epoch because only time is compared."""
    path = WORK_DIRECTORY / f"corpus-{dim}.vec"
    if not path.exists():
        WORK_DIRECTORY.mkdir(exist_ok=True)
        command = [
            *SEQLOOM,
            "vectors",
            "train",
            get_data_path("corpus/english.txt.gz"),
            "--out",
            path,
        ]
        run_command(*command, "--dim", dim, "--epochs", 1, "--min-count", 5, "--threads", THREADS)
    return path
