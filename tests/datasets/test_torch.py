"""`bytewindows.torch`. The path to a GPU runs only where there is one."""

import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice

import numpy as np
import pytest

from bytewindows import Corpus, Loader
from bytewindows.formats import TOKEN_TYPES
from tests.datasets.test_tokens import write_shards
from tests.support.servers import skip_outside_ci

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch")]


@pytest.fixture
def torch():
    if not find_spec("torch"):
        skip_outside_ci("PyTorch is not installed")
    import torch

    return torch


@pytest.fixture
def make(torch, tmp_path, monkeypatch):
    from bytewindows.torch import RANK_VARIABLES, Batches

    for _, size in RANK_VARIABLES:
        monkeypatch.delenv(size, raising=False)

    def batches(token_type="uint16", batch_size=6, seed=1, **options):
        (folder := tmp_path / token_type).mkdir(exist_ok=True)
        corpus = Corpus(write_shards(folder, [500, 7, 900], token_type)[0], token_type)
        return Batches(corpus.split(0, len(corpus), 8, stride=8), batch_size, seed=seed, **options)

    return batches


def rows(batches, steps=None):
    return [row for inputs, _ in islice(batches, steps) for row in inputs.tolist()]


def test_pytorch_is_imported_only_on_demand():
    code = "import sys, bytewindows; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("token_type", TOKEN_TYPES)
@pytest.mark.parametrize(("device", "prefetch"), [(None, 2), ("cpu", 0), ("cpu", 99), ("cuda", 2)])
def test_it_gives_the_loaders_batches_as_tensors(torch, make, token_type, device, prefetch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    batches = make(token_type, device=device, prefetch=prefetch)
    batches.set_epoch(3)
    found = list(batches)
    wanted = Loader(batches.loader.split, 6, seed=1, epoch=3, dtype="int64")
    assert np.array_equal([[half.tolist() for half in pair] for pair in found], list(wanted))
    assert {(t.dtype, t.device.type, t.is_contiguous()) for t in found[-1]} == {
        (torch.int64, device or "cpu", True)
    }


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_state_counts_what_was_yielded_and_resumes_on_other_ranks(make, device):
    unbroken, first = make(), make(device=device)
    for each in (unbroken, first):
        each.set_epoch(2)
    begun = rows(first, steps=4)
    ranks = [make(batch_size=2, rank=rank, world_size=3, device=device) for rank in range(3)]
    for each in ranks:
        each.load_state_dict(first.state_dict())
        each.set_epoch(2)
        iter(each)  # As a wrapper may, to see whether it can.
    rest = [row for step in zip(*ranks, strict=True) for x, _ in step for row in x.tolist()]
    assert begun + rest == rows(unbroken) == rows(unbroken)

    first.load_state_dict(ranks[0].state_dict())
    assert rows(first) == []
    first.load_state_dict(ranks[0].state_dict())
    first.set_epoch(3)
    assert len(rows(first)) == 6 * len(first)
    with pytest.raises(ValueError, match="its seed is 1, not 2"):
        make(seed=2).load_state_dict(first.state_dict())
    reordered = Corpus(first.loader.split.corpus.paths[::-1], "uint16")
    other = type(first)(replace(first.loader.split, corpus=reordered), 6, seed=1)
    with pytest.raises(ValueError, match="its files_checksum is"):
        other.load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        (
            {"RANK": "1", "WORLD_SIZE": "2", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"},
            (1, 2),
        ),
        ({"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "3"}, (2, 3)),
        ({"SHUNTER_TASK_ID": "3", "SHUNTER_STEP_TASKS": "4"}, (3, 4)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, (0, 1)),
    ],
)
def test_the_rank_comes_from_the_launcher(make, monkeypatch, variables, place):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    loader = make().loader
    assert (loader.rank, loader.world_size) == place


def test_a_plain_loader_serves_a_dataloaders_worker_and_needs_no_copy(torch, make):
    loader = make().loader
    inputs, _ = loader.batch(0)
    assert torch.from_numpy(inputs).data_ptr() == inputs.ctypes.data
    through = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=1)
    assert np.array_equal([pair[1] for pair in through], [pair[1] for pair in loader])
