"""Compare CTC decoders on wav2vec2's outputs for LibriSpeech, on one thread.

Every decoder is timed on matrices that are already in memory, with its model loaded.
"""

import gzip
import json
import math
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import median
from tempfile import NamedTemporaryFile

import numpy as np

import seqloom
from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    SEQLOOM,
    THREADS,
    get_audio_directory,
    report_result,
    run_command,
)
from benchmarks.peers import wav2vec2
from benchmarks.peers.environments import install_peer
from seqloom.ctc import Decoder, LanguageModel

TUNE, EVAL = "clean_tune", "clean_eval"
_BEAMS = (20, 100)
_PASSES = 5  # the median is reported; the slower peers with a language model run once
_TUNING_BEAM = 20
_HOTWORDS = 200
# Each peer has pruning options, and an initial value and a step size for each of three weights:
# the language model weight, the word bonus and the out-of-vocabulary penalty.
_PEERS = {
    "pyctcdecode": ({}, [(0.5, 0.2), (1.5, 1.0), (-10.0, 4.0)]),
    "flashlight": ({"tokens": 5, "threshold": 10}, [(1.0, 0.4), (1.0, 1.0), (-10.0, 4.0)]),
}


@dataclass(frozen=True)
class Result:
    seconds: float
    texts: list[str]


class Split:
    def __init__(self, name: str) -> None:
        utterances = wav2vec2.read_utterances(name)
        self.paths = [str(utterance.get_scores_path()) for utterance in utterances]
        self.matrices = [np.load(path) for path in self.paths]
        self.texts = [utterance.text for utterance in utterances]
        self.frames = sum(map(len, self.matrices))

    def compute_wer(self, result: Result) -> float:
        return _compute_wer(result.texts, self.texts)

    def report_result(self, label: str, result: Result) -> None:
        speed = self.frames / result.seconds
        report_result(label, f"{speed:>10,.0f} frames/s, WER {self.compute_wer(result):.2f}%")

    def time_seqloom(self, decoder: Decoder, nbest: int = 1) -> Result:
        times = []
        for _ in range(_PASSES):
            start_time = time.perf_counter()
            outputs = [decoder.search(matrix, nbest=nbest)[0].text for matrix in self.matrices]
            times.append(time.perf_counter() - start_time)
        return Result(median(times), outputs)

    def time_peer(self, peer: str, *runs: dict) -> list[Result]:
        return [Result(**result) for result in _run_peer(peer, scores=self.paths, runs=runs)]


_load_split = cache(Split)


def measure_acoustic_decoding(repeats: int) -> None:
    split = _load_split(EVAL)
    split.report_result(
        "seqloom, best path", split.time_seqloom(Decoder(wav2vec2.get_labels_path(), beam=1))
    )
    for beam in _BEAMS * repeats:
        decoder = Decoder(wav2vec2.get_labels_path(), beam=beam)
        passes = split.time_peer("fast-ctc-decode", *[{"beam": beam}] * _PASSES)
        baseline = Result(median(timing.seconds for timing in passes), passes[0].texts)
        result = split.time_seqloom(decoder)
        split.report_result(f"beam {beam}: fast-ctc-decode, cut at exp(-5)", baseline)
        split.report_result(f"beam {beam}: seqloom", result)
        report_result("  speed", f"{baseline.seconds / result.seconds:.2f}x")
        # fast-ctc-decode gives only its best text, so that is its whole list.
        _compare_probabilities("  our text, by exact CTC score", split, decoder, result, baseline)
        nbest_result = split.time_seqloom(decoder, nbest=10)
        split.report_result(f"beam {beam}: seqloom, ten best", nbest_result)
        _compare_probabilities("  the first of them", split, decoder, nbest_result, baseline)


def measure_language_model_decoding(repeats: int) -> None:
    split, decoder = _load_split(EVAL), _tune_decoder()
    _check_against_kenlm(split.texts)
    with ThreadPoolExecutor(THREADS) as pool:
        weights = dict(zip(_PEERS, pool.map(_tune_peer, _PEERS), strict=True))
    for beam in _BEAMS * repeats:
        result = split.time_seqloom(decoder.using(beam=beam))
        split.report_result(f"beam {beam}: seqloom", result)
        for peer, (pruning, _) in _PEERS.items():
            [baseline] = split.time_peer(peer, {"beam": beam, "weights": weights[peer], **pruning})
            split.report_result(f"beam {beam}: {peer}", baseline)
            report_result("  our speed", f"{baseline.seconds / result.seconds:.1f}x")
    command = [
        *SEQLOOM,
        "ctc",
        "decode",
        "--labels",
        wav2vec2.get_labels_path(),
        "--lm",
        _get_arpa_path(),
    ]
    for label, paths in (("one matrix", split.paths[:1]), ("all of them", split.paths)):
        report_result(
            f"the whole command, {label}", f"{run_command(*command, *paths).seconds:.2f} s"
        )
    _measure_streaming(split, decoder)


def measure_hotwords(repeats: int) -> None:
    """Time decoding with the references' least probable words as hotwords, so that all occur."""
    split, lm = _load_split(EVAL), LanguageModel(_get_arpa_path())
    word_counts = Counter(word for text in split.texts for word in text.split())
    words = sorted(word_counts, key=lambda word: (lm.word_log_probs(word)[0], word))[:_HOTWORDS]
    for _, model, beam in product(range(repeats), (None, lm), _BEAMS):
        label, times = f"beam {beam}, {'with' if model else 'no'} language model", []
        for selected_words in ([], words):
            result = split.time_seqloom(
                Decoder(wav2vec2.get_labels_path(), lm=model, hotwords=selected_words, beam=beam)
            )
            split.report_result(f"{label}, {len(selected_words)} hotwords", result)
            times.append(result.seconds)
        report_result("  time", f"{times[1] / times[0]:.2f}x")


def _compute_wer(outputs: list[str], references: list[str]) -> float:
    return seqloom.wer(outputs, references, tokenize="none").score


def _compare_probabilities(label, split, decoder, result, baseline) -> None:
    gains = [
        decoder.log_prob(matrix, text) - decoder.log_prob(matrix, baseline_text)
        for matrix, text, baseline_text in zip(
            split.matrices, result.texts, baseline.texts, strict=True
        )
        if text != baseline_text
    ]
    better, same = sum(gain > 0 for gain in gains), len(split.texts) - len(gains)
    counts = f"{same} the same, {better} likelier, {len(gains) - better} less likely"
    report_result(label, f"{counts}; {sum(gains):+.3f} in total log P")


def _tune_decoder() -> Decoder:
    split = _load_split(TUNE)
    decoder = Decoder(wav2vec2.get_labels_path(), lm=_get_arpa_path(), beam=_TUNING_BEAM)
    tuning = decoder.tune(split.matrices, split.texts)
    report_result(
        "seqloom, tuned", f"{list(tuning.weights.values())}, WER {tuning.error_rate:.2f}%"
    )
    return decoder


def _tune_peer(peer: str) -> list[float]:
    """Tune the weights of `peer` by compass search, as seqloom does. Cache error rates on disk."""
    split, (pruning, search_space) = _load_split(TUNE), _PEERS[peer]
    cache_path = wav2vec2.CACHE_DIRECTORY / f"{peer}-{TUNE}.json"
    rates = json.loads(cache_path.read_text()) if cache_path.exists() else {}

    def get_error_rate(weights: list[float]) -> float:
        return rates[str(weights)]

    best = [initial_value for initial_value, _ in search_space]
    for scale in (2, 1, 0.5):
        centre = None
        while centre != best:
            centre, points = best, [best]
            for (index, (_, stride)), sign in product(enumerate(search_space), (1, -1)):
                points.append(list(centre))
                points[-1][index] = round(centre[index] + sign * scale * stride, 3)
            if new_points := [point for point in points if str(point) not in rates]:
                runs = [{"beam": _TUNING_BEAM, "weights": point, **pruning} for point in new_points]
                results = split.time_peer(peer, *runs)
                rates |= zip(map(str, new_points), map(split.compute_wer, results), strict=True)
                cache_path.write_text(json.dumps(rates))
            best = min(points, key=get_error_rate)
    report_result(f"{peer}, tuned", f"{best}, WER {get_error_rate(best):.2f}%")
    return best


def _check_against_kenlm(texts: list[str]) -> None:
    lm, baseline = (
        LanguageModel(_get_arpa_path()),
        _run_peer("kenlm", texts=[text.lower() for text in texts]),
    )
    differences = [
        abs(lm.log_prob(t) / math.log(10) - s) for t, s in zip(texts, baseline, strict=True)
    ]
    report_result(
        "sentence scores against KenLM's", f"at most {max(differences):.1e} apart, in log10"
    )


def _measure_streaming(split: Split, decoder: Decoder) -> None:
    stream, words, start_time = decoder.stream(), [], time.perf_counter()
    for chunk in np.array_split(np.concatenate(split.matrices), split.frames // 50):
        words += stream.feed(chunk)
    text, seconds = (
        " ".join(w.text for w in words + stream.rest()),
        time.perf_counter() - start_time,
    )
    wer = _compute_wer([text], [" ".join(split.texts)])
    summary = f"{split.frames / seconds:>10,.0f} frames/s, WER {wer:.2f}%"
    report_result("all as one stream, a second at a time", summary)


def _get_arpa_path():
    """Return the path of the ARPA file, decompressed because the peers require plain text."""
    path = wav2vec2.CACHE_DIRECTORY / "en_us_3gram.arpa"
    if not path.exists():
        compressed_path = get_audio_directory() / f"lm/{path.name}.gz"
        path.write_bytes(gzip.decompress(compressed_path.read_bytes()))
    return path


def _run_peer(peer: str, **job):
    job |= {
        "peer": peer,
        "lm": str(_get_arpa_path()),
        "labels": json.loads(wav2vec2.get_labels_path().read_text()),
    }
    with NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(job, file)
        file.flush()
        python = install_peer("decoders") / "python"
        return run_command(
            python, BENCHMARK_DIRECTORY / "peers/in_decoders.py", file.name
        ).parse_last_json()
