"""The examples in the docstrings and in the manual run."""

import doctest
import re
from pathlib import Path

import nthdim as nd
import numpy as np
import pytest
import xarray as xr

ROOT = Path(__file__).parent.parent
PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ["arrays", "order", "numerics", "streaming", "functions", "xarray", "ecosystem"]
    ),
    "docs/climate.md",
    "docs/files.md",
    "docs/robust.md",
]
DOCUMENTED = {
    name: item.__doc__
    for name, item in [("nthdim", nd), *vars(nd).items()]
    if (item is nd or callable(item)) and ">>>" in (item.__doc__ or "")
}


@pytest.fixture(autouse=True)
def beside_a_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    time = xr.date_range("2000-01-01", periods=36, freq="MS")
    sst = np.random.default_rng(0).normal(290, 5, (36, 5, 8))
    coords = {"time": time, "lat": np.linspace(-40, 40, 5), "lon": np.arange(8.0)}
    nd.save("sst.zarr", xr.Dataset({"sst": (tuple(coords), sst)}, coords))
    yield
    nd.set_options(threads=None, memory=None)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring(name):
    examples = doctest.DocTestParser().get_doctest(DOCUMENTED[name], {"nd": nd}, name, None, None)
    assert doctest.DocTestRunner().run(examples).failed == 0


@pytest.mark.parametrize("page", PAGES)
def test_page(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {"nd": nd, "np": np})


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
