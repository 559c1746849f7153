from typing import Any

class Array:
    @property
    def shape(self) -> tuple[int, ...]: ...

def asarray(obj: Any) -> Array: ...
