"""Provide the fixtures that run `seqloom score` on files."""

import json
from pathlib import Path

import pytest
from scoring_samples import ALL_METRICS, OUTPUTS, REFERENCES, encode_lines


@pytest.fixture(autouse=True)
def _write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out.txt").write_bytes(encode_lines(OUTPUTS))
    Path("ref.txt").write_bytes(encode_lines(REFERENCES))


@pytest.fixture
def score_all_metrics(command):
    """Return a function that runs `score` with every metric, and returns scores and stderr."""

    def run_score(*arguments, **keywords):
        flags = ["--ref", "ref.txt", "--metric", ALL_METRICS, "--json"]
        status, stdout, stderr = command("score", *arguments, *flags, **keywords)
        assert status == 0, stderr
        return [record["score"] for record in json.loads(stdout)], stderr

    return run_score


@pytest.fixture
def score_wer(command):
    """Return a function that scores lines by WER, and returns the status, score and stderr."""

    def run_score(outputs, references, *flags):
        Path("out.txt").write_bytes(encode_lines(outputs))
        Path("ref.txt").write_bytes(encode_lines(references))
        arguments = "out.txt", "--ref", "ref.txt", "--metric", "wer", "--json"
        status, output, stderr = command("score", *arguments, *flags)
        return status, json.loads(output)[0]["score"] if output else None, stderr

    return run_score
