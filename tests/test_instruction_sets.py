"""The property tests of groups, filters and robust statistics, on the lesser instruction sets."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = [Path(__file__).with_name(f"test_{name}.py") for name in ("groups", "filters", "robust")]


@pytest.mark.parametrize("name", ["avx2", "baseline"])
def test_kernels_agree_with_their_definitions(name):
    chosen = "(in_memory or large_windows) and not mistakes"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *TESTS]
    environment = os.environ | {"NTHDIM_SIMD": name}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout
