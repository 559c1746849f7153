"""N-dimensional arrays with the fastest exact order statistics."""

from ._compile import compile as compile
from ._mappings import Group as Group
from ._native import *
