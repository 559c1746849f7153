"""N-dimensional arrays with the fastest exact order statistics."""

from ._native import *
