"""Writing for people."""

import sys


def warn(message: str) -> None:
    print(message, file=sys.stderr)
