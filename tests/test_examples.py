"""The examples run, and print what they should."""

import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples"


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_percentiles_of_a_generated_cube(tmp_path):
    output = example("percentiles", "--map", tmp_path / "map.png").stdout
    assert "float32 of shape (365, 200, 200)" in output
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_quantile_mapping_removes_the_bias():
    rows = map(str.split, example("quantile_mapping").stdout.splitlines()[1:])
    heavy = {name: float(heavy) for name, _, heavy in rows}
    assert heavy["future"] > 1.5 * heavy["observed"]
    assert abs(heavy["corrected"] / heavy["observed"] - 1) < 0.02


def test_clipping_removes_the_outliers_of_a_stack(tmp_path):
    lines = example("clipped_stack", tmp_path / "stack.png").stdout.splitlines()
    _, mean, clipped = (float(line.split()[-1]) for line in lines[1:])
    assert clipped < 2.1 < mean / 4
    assert (tmp_path / "stack.png").read_bytes().startswith(b"\x89PNG")


def test_the_missing_day_is_interpolated():
    lines = example("missing_day").stdout.splitlines()
    assert lines[:2] == ["Inserted 2025-04-10", "Shape (365, 90, 180)"]
    assert lines[2:] == ["2025-04-09 284.90 K", "2025-04-10 284.95 K", "2025-04-11 285.00 K"]


def test_percentiles_of_a_named_array(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(101.0))
    assert example("percentiles", tmp_path / "x.npy").stdout.startswith("[ 5. 50. 95.]")
    missing = example("percentiles", tmp_path / "nothing.zarr")
    assert missing.returncode == 1
    assert len(missing.stderr.splitlines()) == 1
