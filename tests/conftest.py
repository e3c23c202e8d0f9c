import io
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

import seqloom
from seqloom.cli.main import run_command


@pytest.fixture(scope="session", autouse=True)
def _use_temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _restore_sigint_handler():
    """Handle SIGINT, which a shell ignores in its background jobs."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def real_data():
    if "SEQLOOM_DATA" not in os.environ:
        pytest.skip("SEQLOOM_DATA is not set")
    return Path(os.environ["SEQLOOM_DATA"]) / "text"


@pytest.fixture(scope="session")
def reversals():
    """Return pairs of a distinct word and its reversed, uppercase, space-separated letters."""
    rng = random.Random(0)
    words = dict.fromkeys("".join(rng.choices("abcdeé", k=rng.randint(2, 6))) for _ in range(900))
    return [(word, " ".join(word[::-1].upper())) for word in words]


@pytest.fixture(scope="session")
def table(reversals, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "words.tsv"
    path.write_text("".join(f"{source}\t{target}\n" for source, target in reversals[50:]), "utf-8")
    return path


@pytest.fixture(scope="session")
def model_directory(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    seqloom.train("translate", table, out=directory, epochs=12, threads=1, quiet=True)
    return directory


@pytest.fixture(scope="session")
def model(model_directory):
    return seqloom.load(model_directory)


@pytest.fixture
def command(capsys, monkeypatch):
    """Return a function that runs a command in this process, and returns status, stdout, stderr."""

    def invoke_command(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = run_command([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return invoke_command


@pytest.fixture(scope="session")
def browser():
    """Start headless Chromium. `get_log("browser")` gives a page's errors and blocked requests."""
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["--headless", "--window-size=1280,1000", "--disable-dev-shm-usage"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    if os.geteuid() == 0:  # Chromium has no sandbox for root
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome
