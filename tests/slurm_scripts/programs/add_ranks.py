import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(dist.get_rank()))
where = f"rank {dist.get_rank()} of {dist.get_world_size()} on {os.environ['SHUNTER_NODE']}"
os.write(1, f"{where}: {total.item()}\n".encode())
dist.destroy_process_group()
