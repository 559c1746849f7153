"""Arrays and groups as a notebook shows them. Nothing here computes or reads an element."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from html import escape
from itertools import islice
from typing import Any

import nthdim as nd

# Adding up the sizes of more chunks than this would keep the user waiting.
_MOST_CHUNKS = 20_000
_MOST_ROWS = 50
_LONGEST_VALUE = 200
_LONGEST_SIDE = 130
_SHORTEST_SIDE = 18
_CLOSEST_LINES = 3
_COLOUR = "#2a7ab0"
_CELL = 'style="text-align:left;padding:1px 12px 1px 0;vertical-align:top"'


def inline(x: Any, width: int) -> str:
    """One line of at most `width` characters."""
    place = x._place[0]
    text = (
        " ".join(str(x).replace("[", " ").replace("]", " ").split())
        if place == "memory"
        else f"nthdim.Array<{place}>"
    )
    return text if len(text) <= width else text[: max(width - 3, 0)] + "..."


def array_html(x: Any) -> str:
    """A table of an array's properties, beside a picture of its chunks."""
    place, label = x._place
    rows = {"shape": str(x.shape), "dtype": str(x.dtype), "place": label or place}
    if x.device != "cpu":
        rows["place"] = x.device
    if x.nbytes is not None:
        rows["size"] = _size(x.nbytes)
    if label is None:
        detail = nd.explain(x) if place == "deferred" else repr(x)
        return _panel("nthdim.Array", _table(rows.items()), f"<pre>{escape(detail)}</pre>")

    if x.dims:
        rows["dims"] = ", ".join(name or "?" for name in x.dims)
    picture = ""
    if place == "view":
        rows["place"] = f"a view of {label}"
    elif chunk := x.chunk_shape:
        count = math.prod(-(-length // side) for length, side in zip(x.shape, chunk, strict=True))
        rows["chunks"] = f"{count:,} of {chunk}"
        rows["blocks"] = str(x.block_shape)
        picture = _picture(x.shape, chunk, x.dims or [None] * x.ndim)
        if count <= _MOST_CHUNKS:
            rows |= _compression(x.info)
    return _panel("nthdim.Array", _table(rows.items()), picture) + _attributes(x.attrs)


def group_html(group: nd.Group) -> str:
    """A table of a group's members."""

    def summary(name: str) -> str:
        # One array of text, or one that cannot be read, should not hide the rest.
        with suppress(TypeError, ValueError):
            member = group[name]
            if isinstance(member, nd.Group):
                return "group"
            return f"{member.dtype} {member.shape} {', '.join(filter(None, member.dims or ()))}"
        return "not numbers"

    members = _table((name, summary(name)) for name in group)
    return _panel(f"nthdim.Group {group.path}", members, "") + _attributes(group.attrs)


def _compression(info: Mapping[str, Any]) -> dict[str, str]:
    rows = {"codecs": ", ".join(info["codecs"])} if info["codecs"] else {}
    if stored := info["stored_bytes"]:
        rows["stored"] = f"{_size(stored)}, compression ratio {info['nbytes'] / stored:.2f}"
    return rows


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 6)
    return f"{count / 1000**power:.{min(power, 1)}f} {' kMGTPE'[power].strip()}B"


def _table(rows: Iterable[tuple[str, str]]) -> str:
    def cell(tag: str, text: str) -> str:
        shown = text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"
        return f"<{tag} {_CELL}>{escape(shown)}</{tag}>"

    first = list(islice(rows, _MOST_ROWS + 1))
    first[_MOST_ROWS:] = [("…", "") for _ in first[_MOST_ROWS:]]
    lines = (f"<tr>{cell('th', name)}{cell('td', text)}</tr>" for name, text in first)
    return f"<table>{''.join(lines)}</table>"


def _panel(title: str, table: str, beside: str) -> str:
    style = "display:flex;flex-wrap:wrap;gap:24px;align-items:center"
    return f'<div><b>{escape(title)}</b><div style="{style}">{table}{beside}</div></div>'


def _attributes(attrs: Mapping[str, Any]) -> str:
    if not attrs:
        return ""
    table = _table((name, str(value)) for name, value in attrs.items())
    return f"<details><summary>attributes ({len(attrs)})</summary>{table}</details>"


def _picture(shape: Sequence[int], chunk: Sequence[int], dims: Sequence[str | None]) -> str:
    """The last three axes as a box, ruled where chunks meet."""
    if not shape or 0 in shape:
        return ""
    axes = list(zip(shape, chunk, dims, strict=True))[-3:]
    longest = max(length for length, _, _ in axes)
    # Square roots keep a short axis visible beside a long one.
    sides = [
        max(_LONGEST_SIDE * math.sqrt(length / longest), _SHORTEST_SIDE) for length, _, _ in axes
    ]
    slant, height, width = [0.0, _SHORTEST_SIDE][: 3 - len(axes)] + sides
    slant /= 2
    directions = [(slant, -slant), (0, height), (width, 0)]
    left, top = 22, 22 + slant

    def point(at: Sequence[float]) -> str:
        x, y = (sum(a * d[i] for a, d in zip(at, directions, strict=True)) for i in (0, 1))
        return f"{left + x:.1f},{top + y:.1f}"

    def cuts(axis: int) -> list[float]:
        if axis < 3 - len(axes):
            return []
        length, side, _ = axes[axis - 3]
        room = math.hypot(*directions[axis]) / _CLOSEST_LINES
        step = side * math.ceil(length / side / room)
        return [start / length for start in range(step, length, step)]

    def face(u: int, v: int, opacity: float) -> str:
        def at(a: float, b: float) -> str:
            # The face that shows at the side is the last along the last axis.
            return point([{u: a, v: b}.get(axis, float(axis == 2)) for axis in range(3)])

        rules = [f"M{at(cut, 0)}L{at(cut, 1)}" for cut in cuts(u)]
        rules += [f"M{at(0, cut)}L{at(1, cut)}" for cut in cuts(v)]
        outline = f"M{at(0, 0)}L{at(1, 0)}L{at(1, 1)}L{at(0, 1)}Z"
        return f'<path d="{outline}{"".join(rules)}" fill-opacity="{opacity}"/>'

    faces = face(1, 2, 0.2) + (face(0, 2, 0.1) + face(0, 1, 0.35) if slant else "")
    spots = [
        (left + slant / 2 - 6, top - slant / 2 - 6, -45),
        (left - 6, top + height / 2, -90),
        (left + width / 2, top + height + 14, 0),
    ]
    labels = "".join(
        f'<text transform="translate({x:.1f},{y:.1f}) rotate({angle})">'
        f"{escape((name or '')[:12])} {length}</text>"
        for (length, _, name), (x, y, angle) in zip(axes, spots[-len(axes) :], strict=True)
    )
    return (
        f'<svg width="{left + width + slant + 24:.0f}" height="{top + height + 24:.0f}" '
        f'role="img" aria-label="chunk layout" style="overflow:visible">'
        f'<g fill="{_COLOUR}" stroke="{_COLOUR}" stroke-width="0.7">{faces}</g>'
        f'<g fill="currentColor" font-size="10" text-anchor="middle">{labels}</g></svg>'
    )
