"""Time a model's predictions. Usage: python predict.py MODEL INPUTS THREADS OPTIONS_JSON

This uses only the public API, so that it runs with any release of seqloom on PYTHONPATH.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat

import seqloom

_LATENCY_INPUTS, _BATCH_PASSES = 50, 2


def main(model_path: str, inputs_path: str, threads: str, options: str) -> None:
    model = seqloom.load(model_path, threads=int(threads))
    predict = partial(model.predict, **json.loads(options))
    inputs = Path(inputs_path).read_text("utf-8").splitlines()

    def time_prediction(batch: list[str]) -> float:
        return min(repeat(partial(predict, batch), number=1, repeat=_BATCH_PASSES))

    record = {
        "package": seqloom.__file__,
        "outputs": predict(inputs),  # also serves as the warm-up
        "batch_seconds": time_prediction(inputs),
        "latency_seconds": median(time_prediction([item]) for item in inputs[:_LATENCY_INPUTS]),
    }
    print(json.dumps(record))


if __name__ == "__main__":
    main(*sys.argv[1:])
