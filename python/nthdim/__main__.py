"""The `nthdim` command."""

import signal
import sys

from ._native import _run_command  # type: ignore[import-not-found]


def main() -> int:
    """Run the command on the arguments of this process."""
    # Every write is all-or-nothing, so Ctrl-C may end the process at once.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status: int = _run_command(["nthdim", *sys.argv[1:]])
    return status


if __name__ == "__main__":
    sys.exit(main())
