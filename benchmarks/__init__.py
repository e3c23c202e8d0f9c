"""Benchmark seqloom and its peers on the same data and threads. See docs/performance.md."""
