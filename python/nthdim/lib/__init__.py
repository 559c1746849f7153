"""Functions at the place where NumPy has them, which is where xarray looks."""

from . import stride_tricks as stride_tricks
