"""The progress bar of a notebook."""

import html
import sys
from typing import Any


class NotebookBar:
    def __init__(self, display: Any) -> None:
        self.display, self.handle = display, display.DisplayHandle()
        self.handle.display(display.HTML(""))

    def show(self, share: float, text: str) -> None:
        self.handle.update(
            self.display.HTML(f'<progress value="{share:.3f}"></progress> {html.escape(text)}')
        )

    def close(self) -> None:
        self.handle.update(self.display.HTML(""))


def notebook_bar() -> NotebookBar | None:
    """A bar, if this process is the kernel of a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookBar(sys.modules["IPython.display"]) if hasattr(shell, "kernel") else None
