from ._array import *
from ._math import *
from ._store import *

__version__: str
