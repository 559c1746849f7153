"""N-dimensional arrays with the fastest exact order statistics.

>>> import nthdim as nd
>>> stored = nd.save("cube.zarr", nd.arange(24.0).reshape(4, 2, 3))
>>> nd.nanquantile(stored, 0.5, axis=0).tolist()
[[9.0, 10.0, 11.0], [12.0, 13.0, 14.0]]
"""

from . import lib as lib
from ._compile import compile as compile
from ._mappings import Group as Group
from ._native import *
from ._user import apply_gufunc as apply_gufunc
from ._user import map_blocks as map_blocks

# isort: split
from ._labelled import compute as compute
from ._labelled import explain as explain
from ._labelled import persist as persist
from ._labelled import save as save
