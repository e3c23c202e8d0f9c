"""Describe the commit, hardware and software that a benchmark run measures."""

import os
import platform
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import BENCHMARK_DIRECTORY, THREADS


def collect_metadata() -> dict:
    return {
        "commit": describe_commit(BENCHMARK_DIRECTORY),
        "hardware": {
            "processor": _read_processor_name(),
            "architecture": platform.machine(),
            "cores": os.process_cpu_count(),
            "threads": THREADS,
            "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        },
        "software": {
            "system": platform.system(),
            "python": platform.python_version(),
            "torch": version("torch"),
        },
    }


def describe_commit(directory: Path) -> str | None:
    """Return the checked-out commit, with "-dirty" if it is modified, or None outside git."""
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return process.stdout.strip() or None


def _read_processor_name() -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return match[1] if match else platform.processor()
