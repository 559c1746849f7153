from typing import Any

from ._math import _MathMethods
from ._store import _StoreMethods

class Array(_MathMethods, _StoreMethods):
    @property
    def shape(self) -> tuple[int, ...]: ...

def asarray(obj: Any) -> Array: ...
