"""Trains a tiny model under torchrun, notes each window that it sees, and resumes by itself.

After as many steps as PAUSE_AFTER says, it waits to be stopped.
"""

import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

from bytewindows import job_split
from bytewindows.torch import Batches

WINDOWS_IN_A_STEP, EPOCHS = 12, 2
CHECKPOINT = Path("checkpoint.pt")

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(300, 300))
optimiser = torch.optim.SGD(model.parameters(), lr=100)
batches = Batches(
    job_split("train", 16, stride=16), WINDOWS_IN_A_STEP // dist.get_world_size(), seed=7
)
step = 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    batches.load_state_dict(saved["batches"])
    step = saved["step"]

for epoch in range(batches.epoch, EPOCHS):
    batches.set_epoch(epoch)
    for inputs, targets in batches:
        loss = torch.nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        step += 1
        with Path(f"seen-{step:03}-{dist.get_rank()}").open("x") as file:
            json.dump({"windows": inputs.tolist(), "loss": loss.item()}, file)
        if step == int(os.environ.get("PAUSE_AFTER", 0)):
            dist.barrier()
            if dist.get_rank() == 0:
                state = {"model": model.state_dict(), "batches": batches.state_dict(), "step": step}
                torch.save(state, CHECKPOINT)
                print("saved")
            time.sleep(600)
dist.barrier()
dist.destroy_process_group()
