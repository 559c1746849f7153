"""Ctrl-C stops work that would otherwise outlast the test."""

import signal
import subprocess
import sys

import pytest

CODE = """
import signal, nthdim as nd
def ones(*shape, dtype="i8"):
    # It takes the memory of one row.
    return nd.broadcast_to(nd.ones(shape[-1], dtype=dtype), shape)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for threads in 1, 2:
    try:
        with nd.options(threads=threads):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            {work}
    except KeyboardInterrupt:
        print("stopped")
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize(
    "work",
    [
        "ones(1, 10**6) @ ones(10**6, 10**6)",
        "ones(3, 16, 10**6, dtype='u4') @ ones(10**6, 10**5, dtype='u4')",
        "ones(10**6, 10**6) @ ones(10**6)",
    ],
)
def test_a_signal_stops_an_integer_product(work):
    command = [sys.executable, "-c", CODE.format(work=work)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120)
    assert output.stdout.split() == ["stopped"] * 2
