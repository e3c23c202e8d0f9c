"""Time bleuscore. Usage: python in_bleuscore.py OUTPUTS REFERENCES..."""

import json
import sys
import time
from pathlib import Path

import bleuscore

outputs, *columns = (Path(path).read_text("utf-8").split("\n")[:-1] for path in sys.argv[1:])
references = [list(row) for row in zip(*columns, strict=True)]
start_time = time.perf_counter()
result = bleuscore.compute(references, outputs, ref_len_method="closest")
print(json.dumps({"seconds": time.perf_counter() - start_time, "score": 100 * result["bleu"]}))
