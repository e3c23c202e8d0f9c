"""Run CTranslate2, which is installed in OpenNMT-py's environment."""

import json

import numpy as np

from benchmarks.harness import BENCHMARK_DIRECTORY, THREADS, create_run_directory, run_command
from benchmarks.peers.environments import install_peer
from seqloom import Translator
from seqloom.nn.layers import compute_positional_encodings

_SPECIALS = ["<blank>", "<s>", "<unk>", "</s>"]


def translate_texts(model: Translator, texts: list[str]) -> dict[str, dict]:
    """Return float32 and int8 timings and outputs, for the weights of a seqloom Transformer."""
    directory, (spec, network) = (
        create_run_directory("ctranslate2"),
        model.generator.backend.members[0],
    )
    weights = network.state_dict()
    for name in ("encoder", "decoder"):
        embedding = getattr(network, name).embedding
        weights[f"{name}.embedding.weight"] = embedding.weight.detach() * embedding.gain
    weights["positions"] = compute_positional_encodings(0, 1_024, weights["encoder.norm.weight"])
    np.savez(
        directory / "weights.npz", **{name: tensor.numpy() for name, tensor in weights.items()}
    )
    settings = spec.config.network
    job = {
        "layers": [settings.encoder_layers, settings.decoder_layers],
        "heads": settings.heads,
        "alpha": spec.config.search.alpha,
        "source": _SPECIALS + spec.source.symbols,
        "target": _SPECIALS + spec.target.symbols,
        "inputs": [[*spec.source.split(text), "</s>"] for text in texts],
    }
    (directory / "job.json").write_text(json.dumps(job))
    script = BENCHMARK_DIRECTORY / "peers/in_ctranslate2.py"
    return run_command(
        install_peer("opennmt") / "python", script, directory, THREADS
    ).parse_last_json()
