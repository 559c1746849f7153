from pathlib import Path

import pytest

HOMES = {"memory": None, "folder": "a.zarr", "file": "a.zip"}


@pytest.fixture(params=HOMES)
def home(request, tmp_path):
    """The path for a new array in each of the three homes."""
    name = HOMES[request.param]
    return name and tmp_path / name


@pytest.fixture(params=["folder", "file"])
def path(request, tmp_path):
    """The path for a new array or group in each home on disk."""
    return tmp_path / HOMES[request.param]


@pytest.fixture
def data():
    """Arrays that other software wrote."""
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the sample data is absent")
    return folder
