import nthdim as nd
import numpy as np
import pytest


class Counted:
    """An array of another library that counts how often it has been read through."""

    def __init__(self, values, chunks):
        self.values, self.chunks, self.shape, self.dtype = (
            values,
            chunks,
            values.shape,
            values.dtype,
        )
        self.elements = 0

    def __getitem__(self, key):
        touched = [
            (s.stop - 1) // side - s.start // side + 1
            for s, side in zip(key, self.chunks, strict=True)
        ]
        self.elements += np.prod(touched) * np.prod(self.chunks)
        return self.values[key]

    @property
    def passes(self):
        return self.elements / self.values.size


@pytest.fixture
def counted():
    def wrap(values, chunks):
        source = Counted(values, chunks)
        return nd.wrap(source), source

    return wrap


@pytest.fixture(scope="session")
def seasons():
    """A cube whose maps differ from one another far more than the cells of one map do."""
    noise = np.random.default_rng(0).standard_normal((400, 60, 100), dtype="f4")
    return noise + 20 * np.sin(np.arange(400, dtype="f4") / 17)[:, None, None]
