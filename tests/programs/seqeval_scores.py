"""Write tests/fixtures/seqeval.json. Run it where seqeval 1.2.2 is installed.

seqeval has no wheel, so the tests compare with these recorded scores.
"""

import json
import random
from pathlib import Path

from seqeval.metrics import f1_score, recall_score


def record_scores(roles):
    """Score independently sampled tags, so that many sequences are ill-formed in their scheme."""
    rng = random.Random(0)
    tags = ["O", "O", *(f"{role}-{span_type}" for role in roles for span_type in ("a", "b-c"))]
    references = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(300)]
    outputs = [[t if rng.random() < 0.7 else rng.choice(tags) for t in row] for row in references]
    return {
        "references": list(map(" ".join, references)),
        "outputs": list(map(" ".join, outputs)),
        "f1": f1_score(references, outputs),
        "recall": recall_score(references, outputs),
        "f1_by_type": f1_score(references, outputs, average=None).tolist(),
    }


scores = {roles: record_scores(roles) for roles in ("BI", "BIES")}
(Path(__file__).parent.parent / "fixtures/seqeval.json").write_text(json.dumps(scores) + "\n")
