from typing import Any

from ._math import _MathMethods

class Array(_MathMethods):
    @property
    def shape(self) -> tuple[int, ...]: ...

def asarray(obj: Any) -> Array: ...
