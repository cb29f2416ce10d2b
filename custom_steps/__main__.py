"""``python -m custom_steps`` is the ``custom-steps`` command."""

import sys

from .studies.cli import main

if __name__ == "__main__":
    sys.exit(main())
