import errno
import os
import signal
import subprocess
import sys
from functools import partial
from itertools import count

import numpy as np
import pytest

import seqloom
from seqloom.files import commit_files, read_committed, write_atomically


class Killed(BaseException):
    pass


def test_a_save_that_is_killed_at_any_point_leaves_all_old_files_or_all_new(tmp_path, monkeypatch):
    def raise_after_calls(calls):
        remaining = iter(range(calls))

        def call(real, *arguments, **options):
            if next(remaining, None) is None:
                raise Killed
            return real(*arguments, **options)

        for name in ("fsync", "rename", "replace", "rmdir", "unlink"):
            monkeypatch.setattr(os, name, partial(call, getattr(os, name)))

    outcomes = set()
    for calls in count():
        directory = tmp_path / str(calls)
        commit_files(directory, dict.fromkeys("abc", b"old"))
        raise_after_calls(calls)
        try:
            commit_files(directory, dict.fromkeys("abc", b"new"))
            break
        except Killed:
            pass
        finally:
            monkeypatch.undo()
        (content,) = {read_committed(directory, name) for name in "abc"}
        outcomes.add(content)
        commit_files(directory, {"d": b"later"})
        assert {path.name: path.read_bytes() for path in directory.iterdir()} == dict.fromkeys(
            "abc", content
        ) | {"d": b"later"}
    assert outcomes == {b"old", b"new"}


def test_a_full_disk_preserves_the_old_files(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    commit_files(tmp_path, {"a": b"old"})
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        commit_files(tmp_path, {"a": b"new"})
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_replaced_file_keeps_its_mode_from_the_first_byte(tmp_path, mode):
    (path := tmp_path / "file").write_bytes(b"old")
    path.chmod(mode)
    with write_atomically(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", mode)
    commit_files(tmp_path, {"file": b"newer"})
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"newer", mode)


def test_cleanup_keeps_the_draft_of_a_running_writer(tmp_path):
    with write_atomically(tmp_path / "first") as first:
        first.write(b"1")
        with write_atomically(tmp_path / "second") as second:
            second.write(b"2")
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"first": b"1", "second": b"2"}


@pytest.fixture
def vector_training_arguments(tmp_path):
    (corpus := tmp_path / "corpus.txt").write_text("a b c d\nb c a e\nd e a c\n" * 30)
    (tmp_path / "output").mkdir()
    options = ["--out", str(tmp_path / "output/words.slv"), "--dim", "2", "--epochs", "1"]
    return ["vectors", "train", str(corpus), *options]


def test_next_run_removes_the_draft_of_a_killed_save(command, tmp_path, vector_training_arguments):
    program = (
        "import os, signal; from seqloom.cli.main import main\n"
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"
        "main()"
    )
    process = subprocess.run([sys.executable, "-c", program, *vector_training_arguments])
    assert process.returncode == -signal.SIGKILL
    assert any(path.stat().st_size for path in (tmp_path / "output").glob(".*"))
    assert command(*vector_training_arguments)[0] == 0
    assert [path.name for path in (tmp_path / "output").iterdir()] == ["words.slv"]


def test_full_disk_error_names_the_output(
    command, tmp_path, monkeypatch, vector_training_arguments
):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    status, _, messages = command(*vector_training_arguments)
    assert status == 2
    assert messages.endswith(f"No space left on device: '{tmp_path / 'output/words.slv'}'\n")
    with pytest.raises(OSError, match=r"words\.vec\.gz"):
        seqloom.Vectors(["a"], np.ones((1, 2))).save(tmp_path / "output/words.vec.gz")
    assert list((tmp_path / "output").iterdir()) == []
