"""Time the diagnosis of a Hugging Face model, and time the demos."""

import time

import torch
import transformers

import seqloom
from benchmarks.harness import (
    SEQLOOM,
    THREADS,
    create_run_directory,
    format_cost,
    get_data_path,
    read_lines,
    report_result,
    run_command,
)

_MODEL, _PREFIX = "google-t5/t5-small", "translate English to French: "
_BATCH_SIZE, _MAX_TOKENS = 50, 100


def measure_t5(repeats: int) -> None:
    """Compare greedy search with `generate` on Multi30k validation data, then time `diagnose`."""
    paths = [get_data_path(f"multi30k/val.{side}.gz") for side in ("en", "fr")]
    texts = sorted(read_lines(paths[0]), key=len)
    model = seqloom.load(f"hf:{_MODEL}", prefix=_PREFIX, threads=THREADS)
    start_time = time.perf_counter()
    outputs = model.predict(texts, beam=1)
    report_result(
        "seqloom, greedy sentences/s", f"{len(texts) / (time.perf_counter() - start_time):.1f}"
    )

    torch.set_num_threads(THREADS)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(_MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
    start_time, peer_outputs = time.perf_counter(), []
    for offset in range(0, len(texts), _BATCH_SIZE):
        batch = [_PREFIX + text for text in texts[offset : offset + _BATCH_SIZE]]
        inputs = tokenizer(batch, padding=True, return_tensors="pt")
        ids = network.generate(**inputs, num_beams=1, do_sample=False, max_new_tokens=_MAX_TOKENS)
        peer_outputs += tokenizer.batch_decode(ids, skip_special_tokens=True)
    report_result(
        "generate, greedy sentences/s", f"{len(texts) / (time.perf_counter() - start_time):.1f}"
    )
    equal_count = sum(a == " ".join(b.split()) for a, b in zip(outputs, peer_outputs, strict=True))
    report_result("Equal outputs, apart from runs of spaces", f"{equal_count:,} of {len(texts):,}")

    page = create_run_directory("t5") / "diagnosis.html"
    flags = ["--prefix", _PREFIX, "--sample", 50, "--threads", THREADS, "--report", page]
    result = run_command(*SEQLOOM, "diagnose", f"hf:{_MODEL}", *paths, *flags)
    print(result.log)
    report_result("seqloom diagnose", format_cost([result]))


def measure_demos(repeats: int) -> None:
    for name in ("attention", "beam", "sentiment", "vectors", "bias", "ctc", "trigger", "caption"):
        result = run_command(*SEQLOOM, "demo", name, "--out", create_run_directory(f"demo-{name}"))
        print(result.log)
        report_result(f"seqloom demo {name}", format_cost([result]))
