"""Running Python as if some packages were not installed."""


def hiding(*packages):
    """The lines to put at the top of a script."""
    return f"""
from importlib.machinery import PathFinder
_find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *args: None if name in {packages} else _find_spec(name, *args)
"""
