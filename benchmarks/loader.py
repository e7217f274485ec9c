"""The loader, and a check of a large corpus. docs/performance.md gives the method."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.figure import Figure
from bytewindows import BACKEND, Corpus, Loader, Split
from datasets.probes.speed import Work, race, with_loader, with_slicing
from tests.support import revisions
from tests.support.service import Service

ROUNDS = 31
RELEASE, SHARDS = "0d470af", 1000


class Shape(NamedTuple):
    label: str
    size: int
    token_type: str
    seq_len: int
    batch_size: int
    target: int


SHAPES = [
    Shape("8 MiB of bytes", 8 << 20, "uint8", 512, 16, 100),
    Shape("100 MB of bytes", 10**8, "uint8", 1024, 64, 50),
    Shape("100 MB of uint16", 10**8, "uint16", 1024, 64, 30),
]


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, released = Path(name), _released_package()
        for shape in SHAPES:
            yield from _time_loader(folder, shape, released)
        with Service(folder, SHUNTER_DATASET_ROOTS=name) as service:
            for label, data in (
                ("random", os.urandom(10**8)),
                ("repeated", os.urandom(5 * 10**6) * 20),
            ):
                (file := folder / label).write_bytes(data)
                yield from _time_check(service, file, f"100 MB, {label}", 30, splits="enwik8")
            (tokens := folder / "tokens").mkdir()
            for n in range(10):
                ids = np.random.default_rng(n).integers(50_257, size=5 * 10**7, dtype=np.uint16)
                ids.tofile(tokens / f"{n}.bin")
            form = {"token_type": "uint16", "vocab_size": 50_257}
            yield from _time_check(service, tokens, "1 GB of uint16", None, **form)


def _time_loader(folder: Path, shape: Shape, released: ModuleType) -> Iterator[Figure]:
    (file := folder / shape.label).write_bytes(data := os.urandom(shape.size))

    def loader_of(corpus: Any, loader_type: Any = Loader) -> Any:
        split = corpus.split(0, len(corpus), shape.seq_len)
        return loader_type(split, shape.batch_size, seed=0, dtype="int64")

    loader = loader_of(Corpus(file, shape.token_type))
    works = {
        "ours": with_loader(loader),
        "slicing": with_slicing(loader.split, shape.batch_size),
        "filling": _repeating(np.ones(16 * shape.batch_size * shape.seq_len, np.uint8).fill, 0),
        "numpy": with_loader(replace(loader, backend="numpy")),
    }
    if shape.token_type == "uint8":
        works["released"] = with_loader(loader_of(released.Corpus(file), released.Loader))
    else:
        each, shards = shape.size // SHARDS, [folder / f"shard-{n}" for n in range(SHARDS)]
        for n, shard in enumerate(shards):
            shard.write_bytes(data[n * each : (n + 1) * each])
        works["shards"] = with_loader(loader_of(Corpus(shards, shape.token_type)))
    if find_spec("torch"):
        works["torch"] = _with_torch(loader.split, shape.batch_size)
    yield from _figures(shape, race(works, ROUNDS))


def _figures(shape: Shape, rates: Mapping[str, Sequence[float]]) -> Iterator[Figure]:
    def ratio(ours: str, theirs: str) -> float:
        return statistics.median(a / b for a, b in zip(rates[ours], rates[theirs], strict=True))

    def speed(name: str, ours: str, theirs: str, at_least: float | None = None) -> Figure:
        return Figure(f"  {name}", ratio(ours, theirs), "×", None, at_least, higher_is_better=True)

    label = f"{shape.label} at {shape.seq_len} × {shape.batch_size}, a batch ({BACKEND})"
    yield Figure(label, 1e6 / statistics.median(rates["ours"]), "µs")
    # No loader can beat merely filling the batch.
    target = shape.target if shape.target <= ratio("filling", "slicing") else None
    yield speed("against the slicing loop", "ours", "slicing", target)
    yield speed("merely filling the batch, against that loop", "filling", "slicing")
    yield speed("as a share of merely filling", "ours", "filling")
    yield speed("the NumPy path, against the slicing loop", "numpy", "slicing")
    if "released" in rates:
        yield speed(f"against {RELEASE}", "ours", "released", 1)
    if "shards" in rates:
        yield speed(f"{SHARDS:,} shards, against one file", "shards", "ours", 0.8)
        yield speed(f"{SHARDS:,} shards, as a share of merely filling", "shards", "filling")
    if "torch" in rates:
        yield speed("against PyTorch's DataLoader", "ours", "torch")


def _released_package() -> ModuleType:
    """Import the first release's loader beside today's, so that the two can take turns."""
    source = revisions.install(RELEASE).source / "bytewindows" / "__init__.py"
    spec = spec_from_file_location("released_bytewindows", source)
    assert spec and spec.loader  # noqa: PT018
    sys.modules[spec.name] = package = module_from_spec(spec)
    spec.loader.exec_module(package)
    assert package.BACKEND == BACKEND
    return package


def _repeating(call: Any, *arguments: object) -> Work:
    def work(times: int) -> None:
        for _ in range(times):
            call(*arguments)

    return work


def _with_torch(split: Split, batch_size: int) -> Work:
    """Loads with PyTorch, in process: a map-style dataset, a random sampler, default collation."""
    import torch

    data = np.memmap(split.corpus.path, split.corpus.token_type, "r")

    class Windows:
        def __len__(self) -> int:
            return split.n_windows

        def __getitem__(self, at: int) -> Any:
            window = torch.from_numpy(data[at : at + split.seq_len + 1].astype(np.int64))
            return window[:-1], window[1:]

    sampler = torch.utils.data.RandomSampler(Windows(), replacement=True, num_samples=2**40)
    batches = iter(torch.utils.data.DataLoader(Windows(), batch_size, sampler=sampler))
    return lambda count: sum(1 for _ in islice(batches, count))


def _time_check(
    service: Service, path: Path, label: str, at_most: int | None, **fields: object
) -> Iterator[Figure]:
    """Times a check from request to result, and reads the peak memory of its process."""
    service.post("datasets/", {"name": (name := path.name), "path": str(path), **fields})
    while not service.get(f"datasets/{name}/")["sha256"]:
        time.sleep(0.2)
    began, peak_kib = time.perf_counter(), 0
    run = service.post("dataset-checks/", {"dataset": name, "seq_len": 512})
    while (run := service.get(f"dataset-checks/{run['id']}/"))["state"] in ("queued", "running"):
        for process in psutil.Process(service.process.pid).children(recursive=True):
            with suppress(psutil.Error, OSError, IndexError):
                if "datasets.probes" in process.cmdline():
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak_kib = max(peak_kib, int(status.partition("VmHWM:")[2].split()[0]))
        time.sleep(0.1)
    assert set(run["result"]["overlap"].values()) == {float(name == "repeated")}, run
    yield Figure(f"Checking {label}", time.perf_counter() - began, at_most=at_most)
    yield Figure("  its peak memory", peak_kib * 1024 / 1e6, "MB", at_most=1000)
