"""The `baton` command: it becomes the program that the package holds."""

import os
import signal
import sys

from ._common import PROGRAM


def main() -> None:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(PROGRAM, [str(PROGRAM), *sys.argv[1:]])


if __name__ == "__main__":
    main()
