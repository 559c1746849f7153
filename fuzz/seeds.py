"""Writes valid inputs into fuzz/corpus, from which the fuzzer finds its way into each parser."""

from __future__ import annotations

import io
import json
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import nthdim as nd
import numcodecs
import numpy as np


def blosc() -> Iterator[bytes]:
    values = np.arange(1024, dtype="i4") // 9
    for name, shuffle, size in product(["lz4", "zstd", "zlib", "blosclz"], [0, 1, 2], [0, 1000]):
        yield numcodecs.Blosc(name, shuffle=shuffle, blocksize=size).encode(values)
    yield numcodecs.Blosc(clevel=0).encode(values)


def lz4() -> Iterator[bytes]:
    for longest in 8, 40, 256:
        yield np.random.default_rng(0).integers(0, [5, longest], (200, 2), "u1").tobytes()


def codecs() -> Iterator[bytes]:
    def case(dtype: str, chunk: bytes, *chain: tuple[str, dict[str, object]]) -> bytes:
        listed = [{"name": name, "configuration": settings} for name, settings in chain]
        return f"{dtype}\n{json.dumps(listed)}\n".encode() + chunk

    values = np.arange(64, dtype="i4")
    raw, plain = values.tobytes(), ("bytes", {"endian": "little"})
    for codec in [
        numcodecs.LZMA(preset=0),
        numcodecs.LZMA(format=3, filters=[{"id": 3, "dist": 4}, {"id": 33, "preset": 0}]),
        numcodecs.PCodec(),
        numcodecs.Shuffle(4),
        numcodecs.Delta("i4"),
        numcodecs.Fletcher32(),
        numcodecs.LZ4(),
        numcodecs.Zstd(),
    ]:
        yield case(
            "int32", bytes(codec.encode(values)), plain, (codec.codec_id, codec.get_config())
        )
    yield case("int32", raw, ("scale_offset", {"scale": 1, "offset": 2}), plain)
    yield case("int16", raw[:24], ("packbits", {"first_bit": 1, "last_bit": 3}))
    yield case("bool", raw[:9], ("numcodecs.packbits", {}), plain)
    for decoded, stored in ("float16", "int32"), ("int8", "float32"), ("float16", "float32"):
        settings = {
            "data_type": stored,
            "out_of_range": "clamp",
            "scalar_map": {"decode": [[1, 2]]},
        }
        yield case(decoded, raw, ("cast_value", settings), plain)


def zips() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.zip"
        nd.save(path, np.arange(6), chunks=(4,))
        yield path.read_bytes()
        for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
            file = io.BytesIO()
            with zipfile.ZipFile(path) as ours, zipfile.ZipFile(file, "w", method) as theirs:
                for name in ours.namelist():
                    theirs.writestr(name, ours.read(name))
            yield file.getvalue()


def npy() -> Iterator[bytes]:
    for dtype, order, version in product(["?", ">f4", "M8[10s]"], "CF", [(1, 0), (2, 0)]):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones((2, 3), dtype, order), version)
        yield file.getvalue()


def time_units() -> Iterator[bytes]:
    origins = [
        "2000-01-01T06:00:00.5+01:30",
        "1-1-1 0:0:0 0",
        "19700101",
        "01-JAN-1900",
        "-4713-1-1",
    ]
    for unit, origin, calendar in product(
        ["days", "ns"], origins, ["standard", "noleap", "julian"]
    ):
        yield f"{unit} since {origin}\n{calendar}".encode()
    # Mutation seldom makes numbers this long by itself.
    for huge, origin in product(
        [2**31 - 1, 2**32 - 1, 2**63 - 1, 10**38],
        ["{}-1-1", "-{}-1-1", "1-{}-1", "1-1-{}", "1-1-1 {}:0", "1-1-1 0:0:0.{}", "1-1-1 0:0 +{}"],
    ):
        yield f"hours since {origin.format(huge)}\n360_day".encode()
        yield f"ns since {origin.format(huge)}".encode()


def journal() -> Iterator[bytes]:
    yield b'[{}, {"zarr.json": ".nthdim/0", "c/0": ".nthdim/1"}, []]'
    yield b'[{"zarr.json": ".nthdim/0"}, {"c/1/2": ".nthdim/1"}, ["c/0"]]'


if __name__ == "__main__":
    targets = {seeds.__name__: seeds for seeds in [blosc, lz4, codecs, npy, time_units, journal]}
    for target, seeds in (targets | {"zip": zips}).items():
        corpus = Path(__file__).parent / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
