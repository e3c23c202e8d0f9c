"""Convert a seqloom Transformer's weights for CTranslate2, and time its beam search."""

import json
import statistics
import sys
import time
from pathlib import Path

import ctranslate2
import numpy as np

directory, threads = Path(sys.argv[1]), int(sys.argv[2])
job, weights = json.loads((directory / "job.json").read_text()), np.load(directory / "weights.npz")
spec = ctranslate2.specs.TransformerSpec.from_config(tuple(job["layers"]), job["heads"])


def set_linear(layer, *names):
    layer.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
    layer.bias = np.concatenate([weights[f"{name}.bias"] for name in names])


def set_norm(layer, name):
    layer.gamma, layer.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]


def set_attention(attention, name, *groups):
    set_norm(attention.layer_norm, f"{name}.norm")
    for layer, group in zip(attention.linear, groups, strict=True):
        set_linear(layer, *(f"{name}.{part}" for part in group.split()))


for name, stack in [("encoder", spec.encoder), ("decoder", spec.decoder)]:
    embeddings = stack.embeddings[0] if name == "encoder" else stack.embeddings
    embeddings.weight, stack.scale_embeddings = weights[f"{name}.embedding.weight"], False
    stack.position_encodings.encodings = weights["positions"]
    set_norm(stack.layer_norm, f"{name}.norm")
    for index, layer in enumerate(stack.layer):
        prefix = f"{name}.layers.{index}"
        set_attention(layer.self_attention, f"{prefix}.own", "query key_value", "merge")
        if name == "decoder":
            set_attention(layer.attention, f"{prefix}.source", "query", "key_value", "merge")
        set_norm(layer.ffn.layer_norm, f"{prefix}.feed_forward.0")
        set_linear(layer.ffn.linear_0, f"{prefix}.feed_forward.1")
        set_linear(layer.ffn.linear_1, f"{prefix}.feed_forward.3")
set_linear(spec.decoder.projection, "decoder.output.common")
spec.register_source_vocabulary(job["source"])
spec.register_target_vocabulary(job["target"])
spec.validate()
spec.optimize()
(directory / "converted").mkdir(exist_ok=True)
spec.save(str(directory / "converted"))


def time_translation(translator, inputs):
    start_time = time.perf_counter()
    translations = translator.translate_batch(
        inputs, beam_size=5, length_penalty=job["alpha"], max_batch_size=32, disable_unk=True
    )
    return time.perf_counter() - start_time, [
        "".join(translation.hypotheses[0]).strip() for translation in translations
    ]


results = {}
for compute_type in ("float32", "int8"):
    translator = ctranslate2.Translator(
        str(directory / "converted"),
        compute_type=compute_type,
        inter_threads=threads,
        intra_threads=1,
    )
    latency = statistics.median(
        time_translation(translator, [tokens])[0] for tokens in job["inputs"][:30]
    )
    seconds, outputs = time_translation(translator, job["inputs"])
    results[compute_type] = {"seconds": seconds, "latency": latency, "outputs": outputs}
print(json.dumps(results))
