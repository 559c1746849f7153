from ._array import *
from ._compile import compile as compile
from ._graph import *
from ._math import *
from ._store import *

__version__: str
