"""Whether a signal is ending this process's work. The command line needs it before all else."""

import threading

SIGNALLED = threading.Event()
"""While it is set, no thread waits long for storage."""
