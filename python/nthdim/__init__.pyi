from ._array import *

__version__: str
