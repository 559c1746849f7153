"""The adapter for xarray: the engine "nthdim", and saving and computing xarray's objects."""

from .arrays import compute
from .backend import Backend
from .saving import save

__all__ = ["Backend", "compute", "save"]
