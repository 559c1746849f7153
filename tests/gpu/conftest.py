"""The tests here run on the emulator, or on the real device that NTHDIM_TEST_DEVICE names."""

import os
import sys

import pytest
from gpu_emulator import Emulator

REAL_DEVICE = os.environ.get("NTHDIM_TEST_DEVICE")


@pytest.fixture(scope="session")
def emulator(pytestconfig):
    if REAL_DEVICE:
        pytest.skip("only the emulator shows this")
    if sys.platform != "linux":
        pytest.skip("NVRTC needs Linux")
    return Emulator(pytestconfig.cache.mkdir("emulator"))


@pytest.fixture(scope="session")
def gpu(request):
    """The name of the device under test."""
    if not REAL_DEVICE:
        request.getfixturevalue("emulator")
    return REAL_DEVICE or "cuda:0"


@pytest.fixture
def real_gpu():
    return REAL_DEVICE or pytest.skip("this needs a real GPU")
