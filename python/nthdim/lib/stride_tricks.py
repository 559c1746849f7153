"""As `numpy.lib.stride_tricks`."""

from .._native import sliding_window_view as sliding_window_view  # type: ignore[import-not-found]
