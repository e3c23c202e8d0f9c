"""The commands. They import the library lazily, so that --help starts fast."""

import time

STARTED = time.monotonic()  # --minutes counts from here, before the slow imports
