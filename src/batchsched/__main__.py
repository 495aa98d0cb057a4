"""`python -m batchsched`."""

import sys

from batchsched.cli import main

if __name__ == "__main__":
    sys.exit(main())
