"""Settings for every test."""

import signal

# A shell's background job starts with Ctrl-C ignored, and so would every process that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
