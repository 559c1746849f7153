"""The examples run, and print what they should."""

import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples"


def percentiles(*arguments):
    command = [sys.executable, EXAMPLES / "percentiles.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_percentiles_of_a_generated_cube():
    assert "float32 of shape (365, 200, 200)" in percentiles().stdout


def test_percentiles_of_a_named_array(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(101.0))
    assert percentiles(tmp_path / "x.npy").stdout.startswith("[ 5. 50. 95.]")
    missing = percentiles(tmp_path / "nothing.zarr")
    assert missing.returncode == 1
    assert len(missing.stderr.splitlines()) == 1
