"""The loader, and a check of a large corpus. docs/performance.md gives the method."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.figure import Figure
from bytewindows import BACKEND, Corpus, Loader, Split
from datasets.probes.speed import Work, race, with_loader, with_slicing
from tests.support.service import Service

ROUNDS = 31
SHAPES = [("8 MiB", 8 << 20, 512, 16, 100), ("100 MB", 10**8, 1024, 64, 50)]


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "corpus")
        for label, size, seq_len, batch_size, target in SHAPES:
            file.write_bytes(os.urandom(size))
            with Corpus(file) as corpus:
                shape = f"{label} at {seq_len} × {batch_size}"
                yield from _time_loader(corpus.split(0, size, seq_len), batch_size, shape, target)
        with Service(Path(folder), SHUNTER_DATASET_ROOTS=folder) as service:
            yield from _time_check(service, file, "random")
            (twice := Path(folder, "repeats")).write_bytes(os.urandom(5 * 10**6) * 20)
            yield from _time_check(service, twice, "repeated")


def _time_loader(split: Split, batch_size: int, shape: str, target: int) -> Iterator[Figure]:
    loader = Loader(split, batch_size, seed=0, dtype="int64")
    narrow = np.ones((2, batch_size, split.seq_len), np.uint8)
    works = {
        "ours": with_loader(loader),
        "slicing": with_slicing(split, batch_size),
        "int32": with_loader(replace(loader, dtype="int32")),
        "widening": _repeating(np.copyto, narrow.astype(np.int32), narrow),
        "memset": _repeating(narrow.astype(np.int64).view(np.uint8).fill, 0),
        "numpy": with_loader(replace(loader, backend="numpy")),
    }
    if find_spec("torch"):
        works["torch"] = _with_torch(split, batch_size)
    rates = race(works, ROUNDS)

    def speedup(name: str, ours: str, theirs: str, at_least: int | None = None) -> Figure:
        ratio = statistics.median(a / b for a, b in zip(rates[ours], rates[theirs], strict=True))
        return Figure(f"  {name}", ratio, "×", at_least=at_least, higher_is_better=True)

    yield Figure(f"{shape}, a batch ({BACKEND})", 1e6 / statistics.median(rates["ours"]), "µs")
    yield speedup("against the slicing loop", "ours", "slicing", target)
    yield speedup("only zeroing the batch, against the slicing loop", "memset", "slicing")
    yield speedup("int32, as a share of widening in the cache", "int32", "widening")
    yield speedup("the NumPy path, against the slicing loop", "numpy", "slicing")
    if "torch" in rates:
        yield speedup("against PyTorch's DataLoader", "ours", "torch")


def _repeating(call: Any, *arguments: object) -> Work:
    def work(times: int) -> None:
        for _ in range(times):
            call(*arguments)

    return work


def _with_torch(split: Split, batch_size: int) -> Work:
    """Loads with PyTorch, in process: a map-style dataset, a random sampler, default collation."""
    import torch

    data = np.memmap(split.corpus.path, np.uint8, "r")

    class Windows:
        def __len__(self) -> int:
            return split.n_windows

        def __getitem__(self, at: int) -> Any:
            window = torch.from_numpy(data[at : at + split.seq_len + 1].astype(np.int64))
            return window[:-1], window[1:]

    sampler = torch.utils.data.RandomSampler(Windows(), replacement=True, num_samples=2**40)
    batches = iter(torch.utils.data.DataLoader(Windows(), batch_size, sampler=sampler))
    return lambda count: sum(1 for _ in islice(batches, count))


def _time_check(service: Service, file: Path, name: str) -> Iterator[Figure]:
    """Times a check from request to result, and reads the peak memory of its process."""
    service.post("datasets/", {"name": name, "path": str(file), "splits": "enwik8"})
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
    yield Figure(f"Checking 100 MB, {name}", time.perf_counter() - began, at_most=30)
    yield Figure("  its peak memory", peak_kib * 1024 / 1e6, "MB", at_most=1000)
