"""Races eager and compiled arithmetic against NumPy, PyTorch, JAX, numexpr and Blosc2."""

import argparse
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import blosc2
import jax
import jax.numpy as jnp
import nthdim as nd
import numexpr
import numpy as np
import torch
from race import Race, Work, best_time, run

SIZE = 10_000_000
SIDE = 3162

# Each row is an expression, its target, and whether numexpr and Blosc2 can run it as it is written.
# `a`, `b` and `c` are normal, `p` is positive, and capitals are square matrices.
EAGER = [
    ("a + b", 1, True),
    ("sum(a)", 1, True),
    ("sum(A, axis=0)", 1, True),
    # What the compiled reductions read, with the least work on it.
    ("sum(a) + sum(b)", 1, False),
    ("astype(a, other)", 1, False),
    ("exp(a)", 2, True),
    ("log(p)", 2, True),
    ("sin(a)", 2, True),
    ("std(a)", 2, False),
    ("argmax(a)", 2, False),
    ("A + B.T", 2, False),
    ("where(mask, a, b)", 2, True),
    ("cumsum(a, axis=0)", 2, False),
    ("cumsum(A, axis=0)", 2, False),
]
COMPILED = [
    ("2 * a + 3 * b * c - a / p", 1.5, True),
    ("exp(-a * a) * sin(b) + log(p)", 1.5, True),
    ("sum((a - b) ** 2)", 4, True),
    ("sum(exp(-a * a) * b)", 4, True),
    ("sum(abs(A - B), axis=1)", 4, True),
]
TINY = [
    "a + b",
    "a * 2",
    "exp(a)",
    "a < b",
    "where(mask, a, b)",
    "a.sum()",
    "a.argmax()",
    "a.std()",
]
ONE_THREAD = """exp exp2 expm1 log log2 log10 log1p pow cbrt sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh"""
FUNCTIONS = ["sum", "exp", "log", "sin", "std", "argmax", "where", "cumsum", "abs"]


@cache
def inputs(dtype: str, size: int) -> dict[str, Any]:
    a, b, c = (np.random.default_rng(seed).standard_normal(size, dtype) for seed in range(3))
    side = min(SIDE, int(size**0.5))
    matrices = {name: x[: side * side].reshape(side, side) for name, x in (("A", a), ("B", b))}
    return {"a": a, "b": b, "c": c, "p": abs(c) + 1, "mask": c > 0, **matrices}


def function_of(expression: str, names: list[str], module: Any, dtype: str) -> Any:
    scope = {name: getattr(module, name) for name in FUNCTIONS}
    scope["other"] = getattr(module, "float64" if dtype == "float32" else "float32")
    scope["astype"] = torch.Tensor.to if module is torch else module.astype
    return eval(f"lambda {', '.join(names)}: {expression}", scope)


def agree(ours: Any, theirs: Any) -> None:
    # Peers add float32 in float32, so their sums are loose.
    ours = np.asarray(ours)
    np.testing.assert_allclose(np.asarray(theirs), ours, rtol=1e-2, atol=2e-3 * abs(ours).max())


def race(expression: str, target: float, as_text: bool, dtype: str, size: int, fuse: bool) -> Race:
    arrays = {k: x for k, x in inputs(dtype, size).items() if re.search(rf"\b{k}\b", expression)}

    def work(module: Any, convert: Any, wrap: Any = lambda function: function) -> Work:
        function = wrap(function_of(expression, list(arrays), module, dtype))
        return partial(function, *map(convert, arrays.values()))

    peers = {"NumPy": work(np, np.asarray)}
    if size == SIZE:
        jitted = work(jnp, jnp.asarray, jax.jit)
        peers["JAX"] = lambda: jitted().block_until_ready()
        peers["PyTorch"] = work(torch, torch.from_numpy)
    if as_text:
        peers["Blosc2"] = lambda: blosc2.evaluate(expression, local_dict=arrays)
        # numexpr adds in one float32 accumulator, which is too far off to compare.
        if dtype == "float64" or "sum" not in expression:
            peers["numexpr"] = partial(numexpr.evaluate, expression, local_dict=arrays)
    ours = work(nd, nd.asarray, nd.compile) if fuse else work(nd, nd.asarray)
    notes = [f"`{expression}`", dtype] + ["compiled"] * fuse + ["ten elements"] * (size < SIZE)
    return Race(", ".join(notes), ours, peers, target, agree)


def races(only: str) -> Iterator[Race]:
    for rows, fuse in (EAGER, False), (COMPILED, True):
        for expression, target, as_text in rows:
            for dtype in "float32", "float64":
                if re.search(only, f"{expression}, {dtype}" + ", compiled" * fuse):
                    yield race(expression, target, as_text, dtype, SIZE, fuse)
    for expression in TINY:
        if re.search(only, f"{expression}, ten elements"):
            yield race(expression, 1, False, "float64", 10, False)


def one_thread() -> None:
    """Prints the time for one element of an array that stays in cache."""
    nd.set_options(threads=1)
    print("| function | float32 | ratio to NumPy | float64 | ratio to NumPy |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in ONE_THREAD.split():
        cells, ours, theirs = [f"`{name}`"], getattr(nd, name), getattr(np, name)
        for dtype in np.float32, np.float64:
            operands = np.random.default_rng(0).random((theirs.nin, 2**16)).astype(dtype)
            operands += name == "acosh"
            us = best_time(partial(ours, *map(nd.asarray, operands)), 0.02)
            them = best_time(partial(theirs, *operands), 0.02)
            cells += [f"{us / 2**16 * 1e9:.2f} ns", f"{them / us:.1f}x"]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--one-thread", action="store_true", help="time each function on one core")
    arguments = parser.parse_args()
    if arguments.one_thread:
        return one_thread()
    jax.config.update("jax_enable_x64", True)
    peers = np, torch, jax, numexpr, blosc2
    print(f"Peers: {', '.join(f'{peer.__name__} {peer.__version__}' for peer in peers)}.\n")
    run(races(arguments.only))


if __name__ == "__main__":
    main()
