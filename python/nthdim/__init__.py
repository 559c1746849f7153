"""N-dimensional arrays with the fastest exact order statistics."""

from ._mappings import Group as Group
from ._native import *
