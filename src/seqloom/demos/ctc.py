"""Demonstrate CTC's collapse rule, and that the best path is not always the best text."""

import math
from collections import defaultdict
from itertools import groupby, product

import numpy as np

from seqloom.ctc import Decoder
from seqloom.demos import DemoContext

_BLANK = "_"
_FRAME_PROBS = {_BLANK: 0.6, "a": 0.4}


def run_demo(context: DemoContext) -> None:
    _show_collapse_rule()
    _show_path_counts()
    _compare_decoding_methods()
    print("\nNext, try:\n  seqloom ctc decode SCORES.npy --labels labels.json --lm MODEL.arpa")


def _show_collapse_rule() -> None:
    print("A CTC network writes one label in each frame; _ is the blank, which is not a space.")
    print("To read a path, merge neighbouring repeats, then drop the blanks:\n", flush=True)
    for path in ("hh_e_ll_lo", "h_e_l_o", "ttt_h_eee___ ___qqq__"):
        labels = sorted(set(path))
        one_hot_scores = np.eye(len(labels))[[labels.index(label) for label in path]]
        text = Decoder(labels, blank=labels.index(_BLANK), beam=1).decode(one_hot_scores).text
        print(f'  {path:<24}"{text}"')


def _show_path_counts() -> None:
    print("\nMany paths give one text, and its probability is their sum:\n")
    for text, frame_count in (("ab", 3), ("aa", 3), ("hello", 7), ("hello", 5)):
        labels = [_BLANK, *sorted(set(text))]
        log_prob = Decoder(labels, blank=0).log_prob(np.zeros((frame_count, len(labels))), text)
        path_count = round(math.exp(log_prob) * len(labels) ** frame_count)  # uniform scores
        explanation = "" if path_count else "  (a repeated letter needs a blank between)"
        print(
            f"""  paths to {f'"{text}"':<8}in {frame_count} frames: {path_count:>2}{explanation}"""
        )


def _compare_decoding_methods() -> None:
    print(
        f"\nSo the best path can mislead. Take two frames, each _ {_FRAME_PROBS[_BLANK]}", end=" "
    )
    print(f"and a {_FRAME_PROBS['a']}:\n")
    terms_by_text = defaultdict(list)
    for path in product(_FRAME_PROBS, repeat=2):
        text = "".join(label for label, _ in groupby(path) if label != _BLANK)
        terms_by_text[text].append(
            f"{''.join(path)} {math.prod(map(_FRAME_PROBS.__getitem__, path)):.2f}"
        )
    for text, terms in terms_by_text.items():
        print(f"""  {f'"{text}"':<5}{"  +  ".join(terms)}""")
    print()
    for method, beam in (("The best path", 1), ("Prefix beam search, which adds paths up,", 2)):
        transcript = Decoder(list(_FRAME_PROBS), blank=0, beam=beam).decode(
            [list(_FRAME_PROBS.values())] * 2
        )
        probability = math.exp(transcript.log_prob)
        print(f'{method} gives "{transcript.text}", with probability {probability:.2f}.')
