"""Batches as PyTorch's tensors, with a state for checkpoints. Only this module imports PyTorch."""

import os
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

import torch

from .arguments import integer
from .corpus import Split
from .loader import Loader

Tensors = tuple[torch.Tensor, torch.Tensor]

RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SHUNTER_TASK_ID", "SHUNTER_STEP_TASKS"),
)
"""Those of torchrun, srun and `shunter step`. SLURM_NTASKS is also set outside of srun."""
SIGNED = {1: "uint8", 2: "int16", 4: "int32"}
"""What tokens of each width travel as, since PyTorch has few operations on wider unsigned types."""


class Batches:
    """One rank's inputs and targets, an epoch for each iteration.

    An iteration begins at the epoch's start, except the first after `load_state_dict`.
    """

    def __init__(
        self,
        split: Split,
        batch_size: int,
        *,
        seed: int,
        rank: int | None = None,
        world_size: int | None = None,
        dtype: torch.dtype = torch.int64,
        device: torch.device | str | int | None = None,
        prefetch: int = 2,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise ValueError("give both rank and world_size, or neither")
        if rank is None or world_size is None:
            rank, world_size = rank_and_world_size()
        if dtype not in (torch.int32, torch.int64):
            raise ValueError(f"dtype must be torch.int32 or torch.int64, not {dtype}")
        if integer("prefetch", prefetch) < 0:
            raise ValueError(f"prefetch must be at least 0, not {prefetch}")
        name = str(dtype).removeprefix("torch.")
        self.loader = Loader(
            split, batch_size, seed=seed, rank=rank, world_size=world_size, dtype=name
        )
        self.dtype, self.prefetch = dtype, prefetch
        self.device = None if device is None else torch.device(device)
        self._start, self._is_resuming = 0, False

    def __len__(self) -> int:
        """Return the steps of a whole epoch."""
        return len(self.loader)

    @property
    def epoch(self) -> int:
        return self.loader.epoch

    def set_epoch(self, epoch: int) -> None:
        """Go to that epoch. Naming the one that was loaded keeps the place in it."""
        if epoch != self.epoch:
            self.loader = replace(self.loader, epoch=epoch)
            self._start, self._is_resuming = 0, False

    def state_dict(self) -> dict[str, int]:
        """Return the place after the last batch that was yielded. It is the same on every rank."""
        return {"epoch": int(self.epoch), "start": self._start, **self._identity()}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Go on from that place, with any number of ranks and any batch size."""
        for name, ours in self._identity().items():
            if (theirs := state[name]) != ours:
                raise ValueError(
                    f"the state is of another order: its {name} is {theirs}, not {ours}"
                )
        self.loader = replace(self.loader, epoch=state["epoch"])
        self._start, self._is_resuming = replace(self.loader, start=state["start"]).plan.start, True

    def __iter__(self) -> Iterator[Tensors]:
        self._start, self._is_resuming = self._start if self._is_resuming else 0, False
        loader = replace(self.loader, start=self._start)
        pairs = map(_as_tensors, loader) if self.device is None else self._on_device(loader)
        for steps, pair in enumerate(pairs, start=1):
            self._start = loader.start_after(steps)
            yield pair

    def _on_device(self, loader: Loader) -> Iterator[Tensors]:
        """Send each window once and narrow, a few steps early, and widen it on arrival."""
        assert self.device
        width, send = loader.split.corpus.token_bytes, _Sender(self.device)
        narrow = (loader.windows(step).view(SIGNED[width]) for step in range(len(loader)))
        sent = map(send.begin, map(torch.from_numpy, narrow))
        ahead = deque(islice(sent, self.prefetch))
        for _ in range(len(loader)):
            ahead.extend(islice(sent, 1))
            windows = send.finish(*ahead.popleft())
            pair = torch.stack([windows[:, :-1], windows[:, 1:]]).to(self.dtype)
            inputs, targets = pair.bitwise_and_(2 ** (8 * width) - 1)  # Undoes the sign.
            yield inputs, targets

    def _identity(self) -> dict[str, int]:
        split = self.loader.split
        names = ("offset", "length", "seq_len", "stride", "n_windows")
        # A lone file may be a copy under another name. Several must come in the same order.
        files = [path.name for path in split.corpus.paths] if len(split.corpus.paths) > 1 else []
        checksum = zlib.crc32(ascii([files, split.corpus.sizes]).encode())
        ours = {"seed": int(self.loader.seed), "files_checksum": checksum}
        return ours | {name: getattr(split, name) for name in names}


class _Sender:
    """Copies to a device. To a GPU it does so from pinned memory, on a stream of its own."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def begin(self, tensor: torch.Tensor) -> tuple[torch.Tensor, torch.cuda.Event | None]:
        if self.stream is None:
            return tensor.to(self.device), None
        # PyTorch reuses a pinned block only once the copies from it are done.
        with torch.cuda.stream(self.stream):
            return tensor.pin_memory().to(
                self.device, non_blocking=True
            ), self.stream.record_event()

    def finish(self, tensor: torch.Tensor, copied: torch.cuda.Event | None) -> torch.Tensor:
        if copied is not None:
            current = torch.cuda.current_stream(tensor.device)
            current.wait_event(copied)
            tensor.record_stream(current)  # Or its memory could go to the next copy too soon.
        return tensor


def rank_and_world_size() -> tuple[int, int]:
    """Ask the process group if there is one, and else the launcher's variables."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    for rank, size in RANK_VARIABLES:
        if size in os.environ:
            try:
                return int(os.environ[rank]), int(os.environ[size])
            except (KeyError, ValueError):
                raise ValueError(f"{rank} and {size} must both be whole numbers") from None
    return 0, 1


def _as_tensors(pair: tuple[object, object]) -> Tensors:
    inputs, targets = map(torch.from_numpy, pair)
    return inputs, targets
