"""CTC prefix scores, against torch's CTC loss."""

import math

import pytest
import torch

from seqloom.backends.torch import TorchDecoder
from seqloom.data.tokenizer import END, START
from seqloom.inference.search import run_beam_search
from seqloom.nn.ctc_prefix import CtcPrefixDecoder
from seqloom.nn.decoder import EncoderOutput
from seqloom.nn.speech import SpeechEncoderOutput


def test_prefix_scores_equal_the_ctc_loss():
    torch.manual_seed(0)
    lengths, logits = torch.tensor([4, 2]), torch.randn(2, 4, 6)
    logits[:, :, 1:4] = -1e4
    encoder_output = SpeechEncoderOutput(
        EncoderOutput(logits, torch.arange(4) < lengths[:, None], logits), logits.log_softmax(2)
    )
    decoder = TorchDecoder(CtcPrefixDecoder(), torch.device("cpu"))
    nbest_lists = run_beam_search(decoder, encoder_output, [5, 5], beam=50, alpha=0, nbest=50)
    for row, outputs in enumerate(nbest_lists):
        assert sum(math.exp(hypothesis.score) for hypothesis in outputs) == pytest.approx(
            1, abs=1e-5
        )
        for hypothesis in outputs:
            labels = torch.tensor(hypothesis.tokens[:-1], dtype=torch.long)
            sizes = lengths[row], torch.tensor(len(labels))
            loss = torch.nn.functional.ctc_loss(
                encoder_output.log_probs[row], labels, *sizes, reduction="sum"
            )
            assert hypothesis.score == pytest.approx(-loss.item(), abs=1e-4)
    forced = CtcPrefixDecoder().compute_log_probs(encoder_output, torch.tensor([[START, 4, 4]] * 2))
    assert (math.isfinite(forced[0, 2, END]), forced[1, 1, 4]) == (True, -math.inf)
