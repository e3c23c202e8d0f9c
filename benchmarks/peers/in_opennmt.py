"""Time OpenNMT-py's beam search, and save the model's weights as NumPy arrays."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from onmt.bin.translate import _get_parser
from onmt.inference_engine import InferenceEnginePY
from onmt.utils.parse import ArgumentParser

model, source, output, alpha, latency = sys.argv[1:]
search = f"-beam_size 5 -length_penalty avg -alpha {alpha} -batch_size 64 -max_length 100"
options = _get_parser().parse_args(
    [*search.split(), "-model", model, "-src", source, "-output", output]
)
ArgumentParser.validate_translate_opts(options)
ArgumentParser._get_all_transform_translate(options)
engine = InferenceEnginePY(options)
texts = Path(source).read_text("utf-8").splitlines()


def time_call(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


timings = {"seconds": time_call(engine.infer_file)}
batch_output = Path(output).read_bytes()
if int(latency):
    timings["latency"] = statistics.median(time_call(engine.infer_list, [t]) for t in texts[:30])
Path(output).write_bytes(batch_output)

checkpoint = torch.load(model)
weights = checkpoint["model"] | {f"generator.{k}": v for k, v in checkpoint["generator"].items()}
np.savez(Path(model).with_suffix(".npz"), **{name: w.numpy() for name, w in weights.items()})
vocabularies = {side: list(checkpoint["vocab"][side]) for side in ("src", "tgt")}
Path(model).with_suffix(".json").write_text(json.dumps(vocabularies))
print(json.dumps(timings))
