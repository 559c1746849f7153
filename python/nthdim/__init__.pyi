from ._array import *
from ._math import *

__version__: str
