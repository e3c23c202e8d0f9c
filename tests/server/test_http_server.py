"""The HTTP service, on loopback."""

import asyncio
import base64
import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import soundfile
import uvicorn
from PIL import Image
from selenium.webdriver.support.wait import WebDriverWait

import seqloom
from seqloom.server.app import create_app
from seqloom.server.batcher import Batcher

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1-tasks"


@contextlib.contextmanager
def run_server(model):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(model, "<b>name"), log_level="warning"))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def port(model):
    with run_server(model) as port:
        yield port


def send_request(port, body=None, path="/predict", **headers):
    content = json.dumps(body) if isinstance(body, dict) else body
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        method = "GET" if body is None else "POST"
        connection.request(method, path, content, {"Content-Type": "application/json"} | headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_an_invalid_request_does_not_affect_concurrent_ones(port, model, reversals):
    words = [word for word, _ in reversals[:40]]
    with ThreadPoolExecutor(16) as pool:
        bad, *answers = pool.map(
            lambda w: send_request(port, {"inputs": [w, ""]}), ["a" * 5_001, *words]
        )
    assert (bad[0], "Input 1 has 5,001 characters" in bad[1]) == (422, True)
    outputs = [[item["output"] for item in json.loads(text)["results"]] for _, text in answers]
    assert outputs == [[output, ""] for output in model.predict(words)]


def test_waiting_jobs_with_the_same_options_share_a_call():
    calls = []

    def multiply_inputs(inputs, options):
        calls.append(inputs)
        return [options * item for item in inputs]

    async def submit_all():
        batcher = Batcher(multiply_inputs)
        return await asyncio.gather(*(batcher.submit([n], n % 2) for n in range(5)))

    assert asyncio.run(submit_all()) == [[0], [1], [0], [3], [0]]
    assert calls == [[0, 2, 4], [1, 3]]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"inputs": ["a"], "beam": 51}, "beam: Input should be less than or equal to 50"),
        ({"inputs": ["a"] * 257}, "at most 256"),
        ({"inputs": "a"}, "valid list"),
        ({"inputs": ["a"], "alpha": float("nan")}, "alpha must be"),
        ({"inputs": ["\ud800"]}, "inputs.0|surrogate"),
        ({"inputs": ["a"], "bean": 2}, "bean"),
        ("{", "JSON"),
    ],
)
def test_invalid_requests_name_the_cause(port, body, reason):
    status, text = send_request(port, body)
    assert (status, any(part in text for part in reason.split("|"))) == (422, True)


def test_size_queue_and_host_limits_are_enforced(port, monkeypatch):
    assert send_request(port, path="/health") == (200, '{"status":"ok","task":"translate"}')
    assert "/predict" in json.loads(send_request(port, path="/openapi.json")[1])["paths"]
    assert send_request(port, path="/health", Host="other.example")[0] == 400
    monkeypatch.setattr("seqloom.server.middleware.MAX_REQUEST_BYTES", 100)
    assert send_request(port, {"inputs": ["a" * 100]})[0] == 413
    monkeypatch.setattr("seqloom.server.middleware.MAX_WAITING_REQUESTS", 0)
    assert (send_request(port, {"inputs": ["a"]})[0], send_request(port, path="/health")[0]) == (
        503,
        200,
    )


def write_sample_file(task, directory):
    if task == "caption":
        Image.new("RGB", (90, 60), "red").save(path := directory / "a.png")
    else:
        soundfile.write(path := directory / "a.wav", np.sin(np.arange(8_000) / 3) / 2, 8_000)
    return path


@pytest.mark.parametrize("task", ["speech", "trigger", "caption"])
def test_files_are_accepted_as_content_and_never_as_paths(task, command, tmp_path):
    path = write_sample_file(task, tmp_path)
    printed = json.loads(command("predict", FIXTURES / task, path, "--json", "--threads", 1)[1])
    good, bad = (base64.b64encode(content).decode() for content in (path.read_bytes(), bytes(path)))
    with run_server(seqloom.load(FIXTURES / task, threads=1)) as port:
        (actual,) = json.loads(send_request(port, {"inputs": [good]})[1])["results"]
        assert actual | {"input": str(path)} == printed
        assert send_request(port, {"inputs": [str(path)]})[0] == 422
        status, text = send_request(port, {"inputs": [good, bad]})
        assert (status, "input 2" in text, "/" in text) == (422, True, False)


def wait_for_text(browser, expected):
    def get_text(_):
        return browser.execute_script("return document.body.innerText")

    WebDriverWait(browser, 30, 0.05).until(lambda _: expected in get_text(_))
    return get_text(None)


def test_the_page_updates_when_a_slider_changes(browser, port):
    browser.get(f"http://127.0.0.1:{port}/")
    browser.find_element("id", "text").send_keys("abc")
    assert "<b>name" in wait_for_text(browser, "C B A")
    browser.execute_script("beam.value = 2; beam.dispatchEvent(new Event('input'))")
    WebDriverWait(browser, 30, 0.05).until(
        lambda _: len(browser.find_elements("tag name", "tr")) == 3
    )
    assert browser.find_element("tag name", "canvas").size["width"] > 50
    assert browser.get_log("browser") == []


@pytest.mark.filterwarnings("ignore::seqloom.SeqloomWarning")
@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("classify", "probability"),
        ("tag", "<i>Ada</i>"),
        ("lm", "log P ="),
        ("speech", "confidence"),
        ("trigger", "not heard"),
        ("caption", "Point at a word"),
    ],
)
def test_the_page_shows_each_tasks_result(browser, task, expected, tmp_path):
    with run_server(model := seqloom.load(FIXTURES / task, threads=1)) as port:
        browser.get(f"http://127.0.0.1:{port}/")
        typed_text = str(write_sample_file(task, tmp_path)) if model.modality else "<i>Ada</i>"
        browser.find_element("id", "file" if model.modality else "text").send_keys(typed_text)
        wait_for_text(browser, expected)
        assert (browser.find_elements("tag name", "i"), browser.get_log("browser")) == ([], [])


def test_word_vectors_are_served(browser):
    vectors = seqloom.Vectors(["a", "b", "c", "<d>"], np.array([[1, 0], [1, 1], [2, 0.1], [0, 1]]))
    with run_server(vectors) as port:
        actual = json.loads(send_request(port, {"words": ["a"], "top": 2})[1])["neighbours"]
        assert actual == [list(item) for item in vectors.similar("a", 2)]
        assert [send_request(port, {"words": words})[0] for words in (["z"], ["a", "b"])] == [
            422,
            422,
        ]
        browser.get(f"http://127.0.0.1:{port}/")
        browser.execute_script("words.value = 'a b c'; words.dispatchEvent(new Event('input'))")
        wait_for_text(browser, "<d>")
