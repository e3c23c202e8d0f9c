"""Runs the command line, and sends SIGKILL to one process on its first attempt.

A single process is killed during its third save. Under torchrun, rank 1 is killed at step 15.
"""

import os
import signal
import time
from itertools import count

from seqloom.cli.main import main
from seqloom.training.trainer import Trainer


def inject_sigkill(call_number, function):
    calls = count(1)

    def count_call(*arguments):
        if next(calls) == call_number:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)

    return count_call


if "RANK" not in os.environ:
    os.replace = inject_sigkill(17, os.replace)
elif os.environ["RANK"] == "1" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    Trainer.run_step = inject_sigkill(15, Trainer.run_step)
elif os.environ["RANK"] == "1":
    time.sleep(1)  # so that rank 0 connects while the store holds only the old address
main()
