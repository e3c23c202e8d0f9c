"""Runs real processes: with SIGKILL, under torchrun on loopback, and in an ASCII locale."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import seqloom

PROGRAMS = Path(__file__).parent.parent / "programs"
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def run_python(*arguments, status=0, stdin=b"", **environment):
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=os.environ | LOOPBACK | environment,
        timeout=120,
        check=False,
    )
    assert process.returncode == status, process.stderr.decode()
    return process.stdout.decode(), process.stderr.decode()


def build_arguments(table, out, *budget):
    return [
        "train",
        "translate",
        table,
        "--out",
        out,
        "--width",
        16,
        "--threads",
        1,
        *(budget or ["--epochs", 2]),
    ]


def read_weights(directory):
    return (directory / "weights.safetensors").read_bytes()


def test_sigkill_during_a_save_resumes_to_the_same_weights(table, tmp_path, command):
    killed, uninterrupted = tmp_path / "killed", tmp_path / "uninterrupted"
    run_python(PROGRAMS / "killed.py", *build_arguments(table, killed), status=-signal.SIGKILL)
    assert (killed / ".seqloom-journal").exists()
    assert seqloom.load(killed).score(["abc"], ["C B A"])[0].score < 0
    assert "Resuming" in command(*build_arguments(table, killed), "--resume")[2]
    command(*build_arguments(table, uninterrupted))
    assert read_weights(killed) == read_weights(uninterrupted)


@pytest.mark.parametrize("networks", [1, 2])
def test_distributed_and_threaded_gradients_equal_autograd(table, networks):
    output, _ = run_python(*TORCHRUN, PROGRAMS / "gradients.py", table, networks)
    assert output.count("of 2 agrees") == 2


def test_two_processes_train_a_toy_module_like_torch_adamw():
    output, _ = run_python(*TORCHRUN, PROGRAMS / "toy_training.py")
    assert output.count("of 2 agrees") == 2


def test_torchrun_resumes_after_a_worker_is_killed(table, tmp_path):
    killed, uninterrupted = tmp_path / "killed", tmp_path / "uninterrupted"
    _, messages = run_python(
        *TORCHRUN,
        "--max-restarts=1",
        PROGRAMS / "killed.py",
        *build_arguments(table, killed),
        "--resume",
    )
    assert messages.count("Resuming") == messages.count("Saved the best") == 1
    run_python(*TORCHRUN, "-m", "seqloom", *build_arguments(table, uninterrupted))
    assert read_weights(killed) == read_weights(uninterrupted)


def test_all_ranks_stop_together_on_a_time_budget(table, tmp_path):
    _, messages = run_python(
        *TORCHRUN, "-m", "seqloom", *build_arguments(table, tmp_path, "--minutes", 0.2)
    )
    assert "2 processes" in messages
    assert messages.count("Saved the best") == 1


def test_ascii_locale_does_not_change_predictions(model_directory):
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    output, _ = run_python(
        "-m", "seqloom", "predict", model_directory, stdin="abé\n".encode(), **locale
    )
    assert output == "É B A\n"
