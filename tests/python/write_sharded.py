"""write_sharded.py FOLDER: two Gloo ranks write checkpoints there, as training programs do."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 7), nn.Linear(7, 1))


def trained(model):
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    model(torch.randn(4, 5)).sum().backward()
    optimizer.step()
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optim": moments}


def oddities(mesh):
    torch.manual_seed(1)
    whole = torch.randn(6, 9, 4)
    turned = whole[:, :, 0].chunk(2)[dist.get_rank()].t().contiguous().t()
    return {
        "cut": [distribute_tensor(whole, mesh, [Shard(dim)]) for dim in range(3)],
        "turned": DTensor.from_local(turned, mesh, [Shard(0)], shape=(6, 9), stride=(9, 1)),
        "large": distribute_tensor(torch.randn(701, 1001), mesh, [Shard(1)]),
        "with.dots": {
            "half": distribute_tensor(whole.bfloat16(), mesh, [Shard(1)]),
            "everywhere": distribute_tensor(whole > 0, mesh, [Replicate()]),
            3: torch.tensor(7),
        },
        "empty": torch.ones(0, 3),
        "plain": {"step": 12, "name": "run", "none": None, "pair": (1, 2.5), "list": [1, [2]]},
    }


def write(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    sharded = network()
    for module in [sharded[0], sharded[2], sharded]:
        fully_shard(module, mesh=mesh)
    dcp.save(trained(sharded), checkpoint_id=folder / "fsdp")
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    dcp.save(trained(parallelize_module(network(), mesh, plan)), checkpoint_id=folder / "tp")
    writer = dcp.FileSystemWriter(folder / "odd", thread_count=2)
    dcp.save(oddities(mesh), storage_writer=writer)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(write, (Path(sys.argv[1]),), 2, start_method="fork")
