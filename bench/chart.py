"""Draws the README's chart, docs/benchmark.svg, from the table in docs/benchmarks.md.

python bench/chart.py
"""

from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
# A row of the table, and what the chart calls it.
ROWS = {
    "top_k, 100 of 1e7 float32": "top 100 of 10M float32",
    "searchsorted, 4e6 float32 keys in 1e6": "searchsorted, 4M keys in 1M",
    "3 nanquantiles, the same with 5% NaN, float32": "3 nanquantiles, 365 x 200 x 200",
    "stable argsort, 5e6 float64": "argsort, 5M float64",
    "rolling_median, 2e6 float64, window 1001": "rolling median, window 1001",
    "median, 1e7 float32": "median, 10M float32",
    "median, 1e7 float64": "median, 10M float64",
    "sort, 1e7 float32": "sort, 10M float32",
    "stable argsort, 5e6 int16": "argsort, 5M int16",
}
WIDTH, LEFT, TOP, PITCH, LONGEST = 760, 225, 58, 27, 300


def main() -> None:
    lines = (DOCS / "benchmarks.md").read_text().splitlines()
    table = {row[0]: row[1:] for row in (line.strip("| ").split(" | ") for line in lines)}
    ratios = {row: float(table[row][2].split("x")[0]) for row in ROWS}
    scale, height = LONGEST / max(ratios.values()), TOP + PITCH * len(ROWS) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="16" y="24" font-size="15" font-weight="600">'
        "Times as fast as the fastest peer</text>",
        '<text x="16" y="43" fill="#59636e">'
        "NumPy, PyTorch, Polars and Bottleneck, from Python, "
        "on 2 cores of an AMD EPYC (Zen 5)</text>",
    ]
    for nth, row in enumerate(sorted(ROWS, key=ratios.__getitem__, reverse=True)):
        y, length, (ours, peer) = TOP + nth * PITCH, ratios[row] * scale, table[row][:2]
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{ROWS[row]}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="19" rx="2" fill="#2a7ab0"/>',
            f'<text x="{LEFT + length + 7:.1f}" y="{y + 14}"><tspan font-weight="600">'
            f'{ratios[row]:.1f}x</tspan><tspan dx="8" fill="#59636e">{ours}; {peer}</tspan></text>',
        ]
    (DOCS / "benchmark.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
