"""The adapter for xarray: the engine "nthdim", its chunk manager, and saving xarray's objects."""

from .backend import Backend
from .chunk_manager import ChunkManager
from .saving import save

__all__ = ["Backend", "ChunkManager", "save"]
