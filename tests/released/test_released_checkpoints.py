"""Runs that commit ef30dc5 stopped halfway, and the results of the uninterrupted runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

CHECKPOINTS = Path(__file__).parent.parent / "fixtures/released/checkpoints"


def read_position(directory):
    return json.loads((directory / "training.json").read_bytes())["position"]


@pytest.mark.parametrize("task", ["translate", "classify", "speech"])
def test_format_1_checkpoint_resumes_like_the_uninterrupted_run(command, tmp_path, task):
    # The classifier's texts include some that differ only in case, which affects the split.
    data, unbroken = CHECKPOINTS / task / "data.tsv", CHECKPOINTS / task / "unbroken"
    resumed = shutil.copytree(CHECKPOINTS / task / "unfinished", tmp_path / "model")
    assert 0 < read_position(resumed)["step"] < read_position(unbroken)["best"]["step"]

    status, _, messages = command("train", task, data, "--out", resumed, "--resume", "--threads", 1)

    assert status == 0, messages
    actual, expected = read_position(resumed), read_position(unbroken)
    assert (actual["finished"], actual["step"]) == (True, expected["step"])
    for key in ("step", "validation_loss"):
        assert [record[key] for record in actual["history"]] == pytest.approx(
            [record[key] for record in expected["history"]], rel=1e-3
        )
    weights, expected_weights = (load_file(d / "weights.safetensors") for d in (resumed, unbroken))
    assert weights.keys() == expected_weights.keys()
    for name, tensor in weights.items():  # other CPUs round differently
        np.testing.assert_allclose(tensor, expected_weights[name], atol=1e-3, err_msg=name)
    assert not (resumed / "resume.safetensors").exists()
    assert command("evaluate", resumed, data)[0] == 0
