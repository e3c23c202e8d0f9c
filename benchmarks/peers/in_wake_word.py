"""Print each segment's peak scores as JSON. Usage: python in_wake_word.py PEER STREAM.npz...

A stream holds 16-bit samples, and the offsets at which it is split into segments.
"""

import json
import sys
import time

import numpy as np

CHUNK_SAMPLES, PEAK_RADIUS = 1_280, 8  # 80 ms; a peak is the maximum within 0.6 s on each side


def load_openwakeword():
    import openwakeword

    paths = [path for path in openwakeword.get_pretrained_model_paths() if "alexa" in path]
    model, buffer = openwakeword.Model(wakeword_model_paths=paths), np.empty(0, np.int16)

    def find_peaks(segment):
        nonlocal buffer
        buffer = np.concatenate([buffer, segment])
        usable_length = len(buffer) // CHUNK_SAMPLES * CHUNK_SAMPLES
        chunks, buffer = buffer[:usable_length].reshape(-1, CHUNK_SAMPLES), buffer[usable_length:]
        scores = [float(max(model.predict(chunk).values())) for chunk in chunks]
        return [
            score
            for index, score in enumerate(scores)
            if score > max([0, *scores[max(0, index - PEAK_RADIUS) : index]])
            and score >= max(scores[index : index + PEAK_RADIUS + 1])
        ]

    return find_peaks


def load_pocketsphinx():
    from pocketsphinx import Decoder

    # One pass uses a low threshold, and its detections are then ranked by score.
    decoder = Decoder(keyphrase="alexa", kws_threshold=1e-30, loglevel="FATAL")

    def find_peaks(segment):
        decoder.start_utt()
        decoder.process_raw(segment.tobytes())
        decoder.end_utt()
        return [match.prob for match in decoder.seg() or ()]

    return find_peaks


find_peaks = {"openWakeWord": load_openwakeword, "PocketSphinx": load_pocketsphinx}[sys.argv[1]]()
peaks, seconds, samples = [], 0.0, 0
for path in sys.argv[2:]:
    stream = np.load(path)
    segments, start_time = np.split(stream["samples"], stream["offsets"]), time.process_time()
    peaks.append(list(map(find_peaks, segments)))
    seconds, samples = seconds + time.process_time() - start_time, samples + sum(map(len, segments))
print(json.dumps({"peaks": peaks, "real_time_factor": seconds / (samples / 16_000)}))
