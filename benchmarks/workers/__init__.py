"""These scripts each run one measurement in a new process, and print it as JSON."""
