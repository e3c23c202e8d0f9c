"""Load-test the server on loopback, with the clients on the same cores."""

import asyncio
import json
import re
import statistics
import subprocess
import time
from itertools import cycle

import seqloom
from benchmarks.harness import (
    SEQLOOM,
    THREADS,
    get_multi30k_paths,
    read_lines,
    report_result,
    train_model,
)

_CLIENTS, _SECONDS, _SERIAL_REQUESTS = 32, 60, 200


async def _run_client(port: int, texts, deadline: float, log: list) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.perf_counter() < deadline and (text := next(texts, None)):
        body, start_time = json.dumps({"inputs": [text]}).encode(), time.perf_counter()
        head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        head = await reader.readuntil(b"\r\n\r\n")
        response = json.loads(await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1])))
        output = response["results"][0]["output"] if head.split()[1] == b"200" else None
        log.append((text, output, time.perf_counter() - start_time))
    writer.close()


def _generate_load(port: int, texts, clients: int) -> list:
    async def run_clients():
        deadline = time.perf_counter() + _SECONDS
        await asyncio.gather(*(_run_client(port, texts, deadline, log) for _ in range(clients)))

    log = []
    asyncio.run(run_clients())
    return log


def measure_serving(repeats: int) -> None:
    """Serve a Multi30k fr-en model at beam 5, with one sentence per request."""
    directory, _ = train_model("served", get_multi30k_paths("train", "fr"), [], "--minutes", 0.75)
    texts, model = (
        read_lines(get_multi30k_paths("test2016", "fr")[0]),
        seqloom.load(directory, threads=THREADS),
    )
    model.predict(texts[:50])
    start_time = time.perf_counter()
    expected = dict(zip(texts, model.predict(texts), strict=True))
    batch_rate = len(texts) / (time.perf_counter() - start_time)
    model_latencies = []
    for text in texts[:_SERIAL_REQUESTS]:
        start_time = time.perf_counter()
        model.predict(text)
        model_latencies.append(time.perf_counter() - start_time)

    command = [*SEQLOOM, "serve", directory, "--port", "0", "--threads", str(THREADS)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
            _generate_load(port, iter(texts[-20:]), 1)
            request_latencies = [
                seconds for *_, seconds in _generate_load(port, iter(texts[:_SERIAL_REQUESTS]), 1)
            ]
            start_time, log = time.perf_counter(), _generate_load(port, cycle(texts), _CLIENTS)
            server_rate = len(log) / (time.perf_counter() - start_time)
        finally:
            server.terminate()
    error_count = sum(output is None for _, output, _ in log)
    mismatches = sum(output != expected[text] for text, output, _ in log)
    report_result(
        "requests; errors; unlike predict's answer", f"{len(log):,}; {error_count}; {mismatches}"
    )
    report_result(
        f"sentences/s with {_CLIENTS} clients",
        f"{server_rate:.0f}; batch predict {batch_rate:.0f}; {server_rate / batch_rate:.0%}",
    )
    medians = (
        1_000 * statistics.median(seconds) for seconds in (request_latencies, model_latencies)
    )
    report_result("a lone client's median wait; the model's, ms", "{:.1f}; {:.1f}".format(*medians))
