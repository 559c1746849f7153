"""N-dimensional arrays with the fastest exact order statistics."""

from . import lib as lib
from ._compile import compile as compile
from ._mappings import Group as Group
from ._native import *

# isort: split
from ._labelled import compute as compute
from ._labelled import save as save
