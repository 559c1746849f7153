"""Reads from S3 against zarr-python, through both s3fs and obstore.

The server is SeaweedFS on loopback, which shares the cores, so `weed` must be on the path. Each
library opens the same objects once, outside the timing.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nthdim as nd
import numpy as np
import obstore.store
import zarr
from race import Race, run
from store import field, reads

sys.path.append(str(Path(__file__).parent.parent / "tests" / "store"))
from servers import BUCKET, WRITER, seaweed

SHAPE = (365, 180, 384)


def stores(name: str, endpoint: str) -> dict[str, Any]:
    options = WRITER | {"endpoint_url": endpoint, "client_kwargs": {"region_name": "us-east-1"}}
    objects = obstore.store.S3Store(
        BUCKET,
        prefix=name,
        endpoint=endpoint,
        region="us-east-1",
        access_key_id=WRITER["key"],
        secret_access_key=WRITER["secret"],
        client_options={"allow_http": True},
    )
    return {
        "zarr-python, s3fs": zarr.storage.FsspecStore.from_url(f"s3://{BUCKET}/{name}", options),
        "zarr-python, obstore": zarr.storage.ObjectStore(objects),
    }


def races(endpoint: str) -> Iterator[Race]:
    values, options = field(SHAPE), WRITER | {"endpoint_url": endpoint}
    nd.save(f"s3://{BUCKET}/nthdim", values, storage_options=options)
    for name, chunks in ("zarr-python", "auto"), ("small chunks", (10, 60, 64)):
        store = stores(name, endpoint)["zarr-python, obstore"]
        zarr.create_array(store, data=values, chunks=chunks)

    corners = np.random.default_rng(1).integers(0, 140, (10, 3)).tolist()
    selections = {
        "read whole": [(...,)],
        "10 windows of 10 x 32 x 32": [
            np.s_[t : t + 10, y : y + 32, x : x + 32] for t, y, x in corners
        ],
        "3 time series": [np.s_[:, y, x] for _, y, x in corners[:3]],
    }
    for name in "nthdim", "zarr-python", "small chunks":
        ours = nd.open(f"s3://{BUCKET}/{name}", storage_options=options)
        readers = {
            peer: zarr.open_array(at).__getitem__ for peer, at in stores(name, endpoint).items()
        }
        readers["nthdim"] = lambda key, ours=ours: np.asarray(ours[key])
        for selection, keys in selections.items():
            yield reads(f"{name}: {selection}", readers, keys, 1.5)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        seaweed(Path(folder).resolve()) as endpoint,
    ):
        run(races(endpoint))
