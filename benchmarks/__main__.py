"""Run benchmark rows, print their results, and write them as JSON."""

import argparse
import json
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.harness import WORK_DIRECTORY, pop_results
from benchmarks.metadata import collect_metadata
from benchmarks.rows import (
    accuracy,
    caption,
    checkouts,
    ctc,
    decoding,
    diagnosis,
    interfaces,
    labelling,
    scaling,
    scoring,
    serving,
    speech,
    throughput,
    time_to_quality,
    trigger,
    vector_queries,
    vector_training,
)

ROWS = {
    "demo": accuracy.measure_dates_demo,
    "multi30k-3": partial(accuracy.measure_multi30k, 3),
    "race-fr": partial(time_to_quality.compare_with_opennmt, "fr"),
    "race-de": partial(time_to_quality.compare_with_opennmt, "de"),
    "throughput": throughput.measure_throughput,
    "beam-lstm": decoding.measure_lstm,
    "beam-gru": decoding.measure_gru,
    "beam-transformer": decoding.measure_transformer,
    "multi30k-15": partial(accuracy.measure_multi30k, 15),
    "g2p-fre": partial(accuracy.measure_g2p, "fre"),
    "g2p-hun": partial(accuracy.measure_g2p, "hun"),
    "g2p-kor": partial(accuracy.measure_g2p, "kor"),
    "cmudict": accuracy.measure_cmudict,
    "inflection": accuracy.measure_inflection,
    "busy": scaling.measure_contention,
    "scale": scaling.measure_preparation,
    "million-rows": scaling.measure_large_table,
    "t5": diagnosis.measure_t5,
    "demos": diagnosis.measure_demos,
    "sst2": partial(labelling.measure_sentiment, "sst2"),
    "sst5": partial(labelling.measure_sentiment, "sst5"),
    "sst2-500": partial(labelling.measure_sentiment, "sst2", sentences=500),
    "wnut": labelling.measure_entities,
    "an4": partial(speech.measure_training, "an4", 10),
    "an4-joint": partial(speech.measure_training, "an4", 5, head="joint"),
    "fsdd": partial(speech.measure_training, "fsdd", 2),
    "speech-hour": speech.measure_long_recording,
    "speech-hub": speech.measure_pretrained_model,
    "trigger-alexa": partial(trigger.measure_recorded_training, "alexa"),
    "trigger-computer": partial(trigger.measure_recorded_training, "computer"),
    "trigger-peers": trigger.compare_with_peers,
    "phrase-alexa-10": partial(trigger.measure_synthetic_training, "alexa", 10),
    "phrase-computer-10": partial(trigger.measure_synthetic_training, "computer", 10),
    "phrase-alexa": partial(trigger.measure_synthetic_training, "alexa", 0),
    "phrase-computer": partial(trigger.measure_synthetic_training, "computer", 0),
    "caption": caption.measure_quality,
    "caption-speed": caption.measure_speed,
    "serve": serving.measure_serving,
    "time-text": interfaces.time_text_commands,
    "time-vectors": interfaces.time_vector_commands,
    "time-media": interfaces.time_media_commands,
    "listen-day": trigger.measure_streaming_memory,
    "score-bleu": scoring.measure_bleu,
    "score-chrf": scoring.measure_chrf,
    "score-bootstrap": scoring.measure_bootstrap,
    "vectors-load-100": partial(vector_queries.measure_loading, 100),
    "vectors-load-300": partial(vector_queries.measure_loading, 300),
    "vectors-million": vector_queries.measure_large_vocabulary,
    "vectors-debias": vector_queries.measure_debiasing,
    "ctc": ctc.measure_acoustic_decoding,
    "ctc-lm": ctc.measure_language_model_decoding,
    "ctc-hotwords": ctc.measure_hotwords,
    "skipgram-100": partial(vector_training.compare_with_gensim, "skipgram", 100),
    "skipgram-300": partial(vector_training.compare_with_gensim, "skipgram", 300),
    "cbow-100": partial(vector_training.compare_with_gensim, "cbow", 100),
    "cbow-300": partial(vector_training.compare_with_gensim, "cbow", 300),
    "hierarchical-100": partial(vector_training.compare_with_gensim, "tree", 100),
    "hierarchical-300": partial(vector_training.compare_with_gensim, "tree", 300),
    "glove-100": partial(vector_training.measure_glove, 100),
    "glove-300": partial(vector_training.measure_glove, 300),
    "vector-methods": vector_training.measure_methods,
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    row_help = f"any of {', '.join(ROWS)}, compare; by default all"
    parser.add_argument("rows", nargs="*", metavar="ROW", help=row_help)
    parser.add_argument("--repeats", type=int, default=1, help="times to repeat each training run")
    parser.add_argument("--baseline", type=Path, help="another checkout's src, for the row compare")
    parser.add_argument("--out", type=Path, help="the JSON file; by default under .bench/results")
    arguments = parser.parse_args(argv)
    rows = dict(ROWS)
    if arguments.baseline:
        rows["compare"] = partial(checkouts.compare_checkouts, arguments.baseline.resolve())
    elif "compare" in arguments.rows:
        parser.error("the row compare requires --baseline")
    if unknown_names := set(arguments.rows) - rows.keys():
        parser.error(f"no such row: {', '.join(sorted(unknown_names))}")

    start_time = datetime.now(UTC)
    path = arguments.out or WORK_DIRECTORY / f"results/{start_time:%Y%m%d-%H%M%S}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    record = {"date": start_time.isoformat(timespec="seconds"), **collect_metadata()}
    print(json.dumps(record))
    record |= {"repeats": arguments.repeats, "rows": {}}
    for name in arguments.rows or rows:
        print(f"\n## {name}", flush=True)
        rows[name](arguments.repeats)
        record["rows"][name] = pop_results()
        # The file is rewritten after each row, so that a failure loses only one row.
        path.write_text(json.dumps(record, indent=1), "utf-8")
    print(f"\nWrote {path}")


if __name__ == "__main__":
    main()
