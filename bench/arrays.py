"""Races copies, sets, linear algebra and transforms: `scripts/bench arrays [pattern]`."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import nthdim as nd
import numpy as np
import torch
from race import Race, run, same

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def near(ours: Any, theirs: Any) -> None:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert np.linalg.norm(ours - theirs) <= np.finfo(ours.dtype).eps ** 0.5 * np.linalg.norm(theirs)


def race(
    name: str,
    work: Callable[..., Any],
    *inputs: Any,
    target: float = 1,
    agree: Callable[[Any, Any], None] = same,
    jit: bool = True,
) -> Iterator[Race]:
    """`work` takes a library and that library's arrays."""
    if not re.search("|".join(sys.argv[1:]), name):
        return
    peers = {
        "NumPy": partial(work, np, *inputs),
        "PyTorch": partial(work, torch, *map(torch.from_numpy, inputs)),
    }
    if jit:
        compiled, arrays = jax.jit(partial(work, jnp)), [jnp.asarray(x) for x in inputs]
        peers["JAX"] = lambda: jax.block_until_ready(compiled(*arrays))
        peers["JAX"]()
    yield Race(name, partial(work, nd, *map(nd.asarray, inputs)), peers, target, agree)


def assign(x: Any, key: Any, values: Any) -> Any:
    x[key] = values
    return x


def moves() -> Iterator[Race]:
    n = 10**7
    x, order, mask = rng.random(n), rng.permutation(n), rng.random(n) < 0.5
    m, lines = x[: 3162**2].reshape(3162, 3162), rng.integers(3162, size=3162)
    yield from race("concat, 2 x 5e6", lambda xp, x: xp.concat([x[n // 2 :], x[: n // 2]]), x)
    for a in [m, m.astype("f4"), (m * 99).astype("u1")]:
        yield from race(f"transposed copy, {a.dtype}", lambda _, a: a.T.flatten(), a, target=2)
    yield from race("x[mask], half true", lambda _, x, k: x[k], x, mask, target=2, jit=False)
    yield from race(
        "x[mask] = 0.5", lambda _, x, k: assign(x, k, 0.5), x.copy(), mask, target=2, jit=False
    )
    yield from race("nonzero", lambda xp, k: xp.argwhere(k), mask, target=2, jit=False)
    yield from race("take, 1e7 of 1e7", lambda xp, x, i: xp.take(x, i), x, order, target=2)
    yield from race(
        "take, 1e7 of 1e4", lambda xp, x, i: xp.take(x, i), x[:10_000], order % 10_000, target=2
    )
    yield from race("take, rows", lambda _, m, i: m[i], m, lines, target=2)
    yield from race("take, columns", lambda _, m, i: m[:, i], m, lines, target=2)
    yield from race("x[indices] = y", lambda _, *args: assign(*args), x.copy(), order, x, jit=False)


def sets() -> Iterator[Race]:
    n = 10**7
    floats, wide = rng.standard_normal(n, "f4"), rng.integers(2**62, size=n)
    labels, identifiers = rng.integers(1000, size=n), wide[rng.integers(10**5, size=n)]

    def unique(name: str, x: Any, **extras: bool) -> Iterator[Race]:
        def work(xp: Any, x: Any) -> Any:
            return xp.unique(x, **extras)[-1] if extras else xp.unique(x)

        # JAX cannot compile a result whose length depends on the data.
        return race(f"unique, {name}", work, x, target=2, jit=False)

    yield from unique("float32, most distinct", floats)
    yield from unique("int64, 1e3 labels", labels)
    yield from unique("int64, 1e5 scattered values", identifiers)
    yield from unique("int64, 1e3 labels, counts", labels, return_counts=True)
    yield from unique("int64, 1e3 labels, inverse", labels, return_inverse=True)
    for name, x, count in [
        ("int64 labels, 5", labels, 5),
        ("int64 labels, 300", labels, 300),
        ("scattered int64, 1e4", identifiers, 10**4),
        ("float32, 1e6", floats, 10**6),
    ]:
        members, few = x[:count].copy(), count < 10
        yield from race(
            f"isin, {name} members", lambda xp, x, y: xp.isin(x, y), x, members, target=2, jit=few
        )


def numerics() -> Iterator[Race]:
    def algebra(name: str, work: Callable[..., Any], *inputs: Any) -> Iterator[Race]:
        return race(name, work, *inputs, target=0.9, agree=near)

    for dtype in ["float32", "float64"]:
        big = rng.normal(size=(2000, 2000)).astype(dtype)
        yield from algebra(f"matmul, 2000 x 2000 {dtype}", lambda _, a: a @ a, big)
    yield from algebra("matmul, 400 x 400", lambda _, a: a @ a, big[:400, :400].copy())
    yield from algebra("matmul, matrix by vector", lambda _, a: a @ a[0], big)
    yield from algebra("matmul, 1e5 of 4 x 4", lambda _, a: a @ a, rng.normal(size=(10**5, 4, 4)))
    a = big[:1000, :1000].copy()
    definite = a @ a.T / 1000 + np.eye(1000)
    for x in [definite, definite.astype("float32")]:
        size = f"1000 x 1000 {x.dtype}"
        yield from algebra(f"cholesky, {size}", lambda xp, a: xp.linalg.cholesky(a), x)
        yield from algebra(f"solve, {size}", lambda xp, a: xp.linalg.solve(a, a[0]), x)
        yield from algebra(f"inv, {size}", lambda xp, a: xp.linalg.inv(a), x)
        yield from algebra(f"eigh, {size}", lambda xp, a: xp.linalg.eigh(a)[0], x)
        yield from algebra(f"eigvalsh, {size}", lambda xp, a: xp.linalg.eigvalsh(a), x)
    yield from algebra("qr, 1000 x 1000", lambda xp, a: abs(xp.linalg.qr(a)[0][0]), a)
    yield from algebra("svd, 1000 x 1000", lambda xp, a: xp.linalg.svd(a)[1], a)
    yield from algebra(
        "inv, 1e5 of 3 x 3", lambda xp, a: xp.linalg.inv(a), rng.normal(size=(10**5, 3, 3))
    )

    real = rng.normal(size=10**7)
    signal = real + 1j * real[::-1]
    yield from algebra("fft, 1e7", lambda xp, x: xp.fft.fft(x), signal)
    yield from algebra(
        "fft, 2^23 complex64", lambda xp, x: xp.fft.fft(x), signal[: 2**23].astype("c8")
    )
    yield from algebra("rfft, 1e7", lambda xp, x: xp.fft.rfft(x), real)
    yield from algebra(
        "fft, 1e4 rows of 1e3", lambda xp, x: xp.fft.fft(x), signal.reshape(-1, 1000)
    )
    yield from algebra(
        "rfft, 1e4 rows of 1e3", lambda xp, x: xp.fft.rfft(x), real.reshape(-1, 1000)
    )
    yield from algebra(
        "fft2, 2048 x 2048", lambda xp, x: xp.fft.fft2(x), signal[: 2**22].reshape(2048, -1)
    )


if __name__ == "__main__":
    run(moves())
    run(sets())
    run(numerics())
