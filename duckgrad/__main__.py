"""``python -m duckgrad``."""

import sys

from duckgrad.cli import main

if __name__ == "__main__":
    sys.exit(main())
