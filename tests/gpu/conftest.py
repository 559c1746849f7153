"""The tests here run on the emulator, or on the real device that NTHDIM_TEST_DEVICE names."""

import gc
import os
import sys

import pytest
from gpu_emulator import Emulator

REAL_DEVICE = os.environ.get("NTHDIM_TEST_DEVICE")


@pytest.fixture(scope="session")
def loaded_emulator(pytestconfig):
    if REAL_DEVICE:
        pytest.skip("only the emulator shows this")
    if sys.platform != "linux":
        pytest.skip("NVRTC needs Linux")
    return Emulator(pytestconfig.cache.mkdir("emulator"))


@pytest.fixture
def emulator(loaded_emulator):
    # Arrays that earlier tests left in cycles would show in its log and its count of bytes.
    gc.collect()
    return loaded_emulator


@pytest.fixture(scope="session")
def gpu(request):
    """The name of the device under test."""
    if not REAL_DEVICE:
        request.getfixturevalue("loaded_emulator")
    return REAL_DEVICE or "cuda:0"


@pytest.fixture
def real_gpu():
    return REAL_DEVICE or pytest.skip("this needs a real GPU")
