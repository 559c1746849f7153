import nthdim as nd
import numpy as np
import pytest
from arrays import scrambled


@pytest.fixture(params=["in_memory", "streamed"])
def place(request, tmp_path):
    """Gives an ndarray with any strides, or stored in random chunks under a tiny budget."""
    rng, names = np.random.default_rng(0), iter(range(999))

    def stored(values):
        chunks = [int(rng.integers(length // 6, length + 1)) or 1 for length in values.shape]
        return nd.save(tmp_path / f"{next(names)}.zarr", values, chunks=chunks)

    with nd.options(memory="400kB"):
        yield stored if request.param == "streamed" else lambda x: scrambled(rng, x)
