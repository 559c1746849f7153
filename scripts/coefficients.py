"""Fits the polynomials of crates/kernels/src/map/coefficients.rs, and checks the ones in that file.

    python scripts/coefficients.py          # compares every table with a fresh fit
    python scripts/coefficients.py --print  # also prints each fit, as Rust

A table approximates the part of a function that remains after its leading terms. The Remez
algorithm finds the polynomial of that length with the least greatest error, where an error is
weighted by what it adds to the relative error of the whole function. Rounding the coefficients
spoils the optimum a little, in a way that depends on how they are rounded, so a table need not
equal the fit digit for digit. It passes if its error is at most `SLACK` times that of the rounded
fit, or is negligible.
"""

from __future__ import annotations

import re
import struct
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

SOURCE = Path(__file__).parents[1] / "crates/kernels/src/map/coefficients.rs"
SLACK = 1.5
# An error under this share of the result's last place disappears in the rounding of the arithmetic.
NEGLIGIBLE = 0.05
GRID = 600
mp.mp.dps = 60

Real = Any


@dataclass
class Problem:
    """`whole(x) = leading(x) + factor(x) * polynomial(x ** power)` for `x` from `low` to `high`."""

    whole: Callable[[Real], Real]
    leading: Callable[[Real], Real]
    factor: Callable[[Real], Real]
    power: int
    low: Real
    high: Real

    def samples(self) -> list[Sample]:
        """Chebyshev points, which are dense at the ends, where the error turns fastest."""
        middle, radius = (self.low + self.high) / 2, (self.high - self.low) / 2
        points = (middle - radius * mp.cospi(mp.mpf(i) / (GRID - 1)) for i in range(GRID))
        return [
            Sample(
                x**self.power,
                (self.whole(x) - self.leading(x)) / self.factor(x),
                abs(self.factor(x) / self.whole(x)),
            )
            for x in points
            if abs(x) > 1e-9
        ]


@dataclass
class Sample:
    argument: Real
    value: Real
    weight: Real

    def error(self, coefficients: list[Real]) -> Real:
        return self.weight * (
            mp.fsum(c * self.argument**i for i, c in enumerate(coefficients)) - self.value
        )


def odd(whole: Callable[[Real], Real], high: Real) -> Problem:
    """A function that starts as `x + c x^3`."""
    return Problem(whole, lambda x: x, lambda x: x**3, 2, 0, high)


HALF_LN2, HALF, ROOT2 = mp.ln2 / 2, mp.mpf(0.5), mp.sqrt(2)
EXP = Problem(mp.exp, lambda r: 1 + r, lambda r: r**2, 1, -HALF_LN2, HALF_LN2)
# The same polynomials serve `expm1`, whose relative error is the larger.
EXPM1 = Problem(mp.expm1, lambda r: r, lambda r: r**2, 1, -HALF_LN2, HALF_LN2)
ATANH = Problem(lambda s: 2 * mp.atanh(s), lambda s: 2 * s, lambda s: s**3, 2, 0, 3 - 2 * ROOT2)
COS = Problem(mp.cos, lambda r: 1 - r**2 / 2, lambda r: r**4, 2, 0, mp.pi / 4)
LN = Problem(mp.log1p, lambda f: f - f**2 / 2, lambda f: f**3, 1, 1 / ROOT2 - 1, ROOT2 - 1)

# The problem of each table, and the bits that the result of its function should have.
TABLES: dict[str, tuple[Problem, int]] = {
    "double::EXP": (EXPM1, 53),
    "double::EXP_SHORT": (EXPM1, 24),
    "double::ATANH": (ATANH, 53),
    "double::ATANH_SHORT": (ATANH, 30),
    "double::ATANH_TAIL": (
        Problem(ATANH.whole, lambda s: 2 * s + 2 * s**3 / 3, lambda s: s**5, 2, 0, ATANH.high),
        63,
    ),
    "double::SIN": (odd(mp.sin, mp.pi / 4), 53),
    "double::SIN_SHORT": (odd(mp.sin, mp.pi / 4), 24),
    "double::SIN_WIDE": (odd(mp.sin, mp.pi / 2), 24),
    "double::COS": (COS, 53),
    "double::COS_SHORT": (COS, 24),
    "double::ASIN": (odd(mp.asin, HALF), 53),
    "double::ATAN": (odd(mp.atan, ROOT2 - 1), 53),
    "single::EXP": (EXP, 24),
    "single::COSH": (Problem(mp.cosh, lambda r: 1 + r**2 / 2, lambda r: r**4, 2, 0, HALF_LN2), 24),
    "single::SINH": (odd(mp.sinh, HALF_LN2), 24),
    "single::EXP2": (
        Problem(lambda r: 2**r, lambda r: 1 + r * mp.ln2, lambda r: r**2, 1, -HALF, HALF),
        24,
    ),
    "single::TANH": (odd(mp.tanh, mp.mpf(1)), 24),
    "single::ASIN": (odd(mp.asin, HALF), 24),
    "single::ATAN": (odd(mp.atan, mp.mpf(1)), 24),
    "single::LN": (LN, 24),
    "single::LN_LONG": (LN, 24),
}


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The places of `count` large errors whose signs alternate, the largest among them."""
    peaks = [0]
    for index, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(index)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = index
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(samples: list[Sample], terms: int) -> list[Real]:
    """The minimax polynomial. Each round levels the error on a few points, then moves them."""
    chosen = [len(samples) * (i + 1) // (terms + 3) for i in range(terms + 1)]
    for _ in range(50):
        rows = [
            [samples[at].argument ** power for power in range(terms)]
            + [(-1) ** i / samples[at].weight]
            for i, at in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), [samples[at].value for at in chosen])
        errors = [sample.error(coefficients) for sample in samples]
        if max(map(abs, errors)) <= 1.001 * abs(level):
            return coefficients
        chosen = alternating_peaks(errors, terms + 1)
    raise ArithmeticError("the Remez algorithm did not converge")


def rounded(value: Real, name: str) -> float:
    code = "f" if name.startswith("single") else "d"
    return float(struct.unpack(code, struct.pack(code, float(value)))[0])


def tables() -> Iterator[tuple[str, list[float]]]:
    for module, body in re.findall(r"pub mod (\w+) \{(.*?)\n\}", SOURCE.read_text(), re.S):
        for constant, numbers in re.findall(r"pub const (\w+):.*?= \[(.*?)\];", body, re.S):
            name = f"{module}::{constant}"
            yield name, [rounded(number, name) for number in numbers.replace(",", " ").split()]


def main() -> int:
    failures = 0
    print(f"{'table':22}{'its error':>12}{'that of a fit':>16}  (in units of the last place)")
    for name, table in tables():
        problem, bits = TABLES[name]
        samples = problem.samples()
        fit = [rounded(coefficient, name) for coefficient in remez(samples, len(table))]
        own, best = (
            float(max(abs(sample.error(each)) for sample in samples)) * 2**bits
            for each in (table, fit)
        )
        passes = own <= max(SLACK * best, NEGLIGIBLE)
        failures += not passes
        print(f"{name:22}{own:12.4f}{best:16.4f}{'' if passes else '  FAILS'}")
        if "--print" in sys.argv:
            print(f"    {fit}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
