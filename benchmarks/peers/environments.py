"""Create a virtual environment for each peer, on first use."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.harness import WORK_DIRECTORY, run_command

# Several peers have no build for the Python that seqloom requires.
_PEER_PYTHONS = ("python3.12", "python3.11")
_TORCH = "torch==2.13.0"
# Each holds the package (installed without its pins, which would replace torch), its
# dependencies and its modules.
_TORCH_PEERS = {
    "opennmt": (
        "OpenNMT-py==3.5.1",
        "configargparse ctranslate2<5 tensorboard flask waitress pyonmttok pyyaml sacrebleu "
        "rapidfuzz pyahocorasick fasttext-wheel spacy six",
        "onmt.bin.train, onmt.bin.translate",
    ),
    "joeynmt": ("joeynmt==2.3.0", "joeynmt==2.3.0 importlib_metadata", "joeynmt.__main__"),
    "yoyodyne": (
        "yoyodyne==0.5.27",
        "pyyaml jsonargparse[signatures]<5 lightning<3 maxwell numpy omegaconf rich torchmetrics "
        "wandb",
        "yoyodyne.cli.main",
    ),
}
# Each holds the packages of a peer that needs no torch, and its modules.
_OTHER_PEERS = {
    "bleuscore": ("bleuscore==0.2.0", "bleuscore"),
    "gensim": ("gensim==4.4.0", "gensim.models"),
    "labellers": (
        "fasttext-wheel==0.9.2 numpy<2 scikit-learn seqeval sklearn-crfsuite==0.5.0",
        "fasttext, seqeval.metrics, sklearn_crfsuite",
    ),
    "wake-word": ("openwakeword==0.4.0 pocketsphinx==5.1.1", "openwakeword, pocketsphinx"),
    "decoders": (
        "fast-ctc-decode==0.3.7 flashlight-text==0.0.7 kenlm==0.3.0 pyctcdecode==0.5.0",
        "fast_ctc_decode, flashlight.lib.text.decoder.kenlm, kenlm, pyctcdecode",
    ),
}


@cache
def install_peer(peer: str) -> Path:
    """Install `peer` if necessary, and return its environment's bin directory."""
    if peer in _OTHER_PEERS:
        packages, modules = _OTHER_PEERS[peer]
        installs = [packages.split()]
    else:
        package, requirements, modules = _TORCH_PEERS[peer]
        installs = [[_TORCH], ["--no-deps", package], [_TORCH, *requirements.split()]]
        modules = f"torch._dynamo, {modules}"
    environment = WORK_DIRECTORY / "envs" / peer
    if not (environment / "ready").exists():
        python = _find_peer_python(peer)
        print(f"Installing {peer} in {environment}", file=sys.stderr)
        run_command(python, "-m", "venv", "--clear", environment)
        for arguments in installs:
            run_command(environment / "bin/python", "-m", "pip", "install", *arguments)
        (environment / "ready").touch()
    run_command(environment / "bin/python", "-c", f"import {modules}")  # warms the disk cache
    return environment / "bin"


def _find_peer_python(peer: str) -> str:
    override = os.environ.get("SEQLOOM_PEER_PYTHON")
    for path in filter(None, map(shutil.which, [override] if override else _PEER_PYTHONS)):
        # A pyenv shim exists even if its version is not active, and Debian omits ensurepip.
        if not subprocess.run([path, "-c", "import ensurepip"], capture_output=True).returncode:
            return path
    names = " or ".join(_PEER_PYTHONS)
    sys.exit(f"{peer} needs {names} with venv: put one on PATH, or in SEQLOOM_PEER_PYTHON.")
