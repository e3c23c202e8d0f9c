"""Run the command in the arguments, then print its seconds and its peak memory in kilobytes.

A child process inherits its parent's peak memory, so this parent imports almost nothing.
"""

import os
import sys
import time

start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n{time.perf_counter() - start_time} {usage.ru_maxrss}")
sys.exit(bool(status))
