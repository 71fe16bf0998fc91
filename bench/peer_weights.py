"""PyTorch's side of contenders/weights.cpp. With arguments, it writes that side's inputs."""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import safetensors.torch
import torch
import torch.distributed as dist
from peer_pytorch import flush_to_disk, warm_free_memory
from serve import Measurements, Request, serve
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

State = dict[str, torch.Tensor]
SIDE = 1024


def numbered_weights(count: int, first: float = 0) -> State:
    return {f"w{i}": torch.full((SIDE, SIDE), first + i, dtype=torch.float32) for i in range(count)}


def assert_numbered(state: State, request: Request) -> None:
    assert all(state[f"w{i}"][-1, -1] == i for i in range(int(request["tensors"])))


def timed(request: Request, action: Callable[[], object]) -> Measurements:
    warm_free_memory(int(request["tensors"]) * SIDE * SIDE * 9)
    start = perf_counter()
    action()
    return {"milliseconds": 1e3 * (perf_counter() - start)}


def merge_sharded(request: Request) -> Measurements:
    path = Path(request["path"])

    def merge() -> None:
        dcp_to_torch_save(request["data"], path)
        flush_to_disk(path, path.parent)

    measured = timed(request, merge)
    assert_numbered(torch.load(path, mmap=True), request)
    path.unlink()
    return measured


def load_sharded(request: Request) -> Measurements:
    """It loads into tensors that are there already, which is its fastest way."""
    state = numbered_weights(int(request["tensors"]), first=-1)
    measured = timed(
        request, lambda: state_dict_loader.load(state, checkpoint_id=request["data"], no_dist=True)
    )
    assert_numbered(state, request)
    return measured


def mapped(path: str) -> State:
    is_safetensors = path.endswith(".safetensors")
    state: State = (
        safetensors.torch.load_file(path) if is_safetensors else torch.load(path, mmap=True)
    )
    return state


def load_into_module(request: Request) -> Measurements:
    module = torch.nn.ParameterDict(numbered_weights(int(request["tensors"]), first=-1))
    module.to(getattr(torch, request["dtype"]))
    measured = timed(request, lambda: module.load_state_dict(mapped(request["data"])))
    assert_numbered(module.state_dict(), request)
    return measured


def compare_weights(request: Request) -> Measurements:
    def compare() -> None:
        first, second = mapped(request["data"]), mapped(request["other"])
        for name, tensor in first.items():
            errors = (tensor - second[name]).abs_()
            assert (int(errors.count_nonzero()), float(errors.max())) == (SIDE * SIDE, 0.5)

    return timed(request, compare)


def write_sharded(rank: int, folder: Path, count: int) -> None:
    """A quarter of the tensors are cut by columns."""
    dist.init_process_group("gloo", f"file://{folder}.store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    state = {
        name: distribute_tensor(tensor, mesh, [Shard(int(i % 4 == 0))], src_data_rank=None)
        for i, (name, tensor) in enumerate(numbered_weights(count).items())
    }
    state_dict_saver.save(state, checkpoint_id=folder)
    dist.destroy_process_group()


def write(kind: str, path: Path, count: int, first: float) -> None:
    if kind == "sharded":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        with multiprocessing.get_context("spawn").Pool(2) as ranks:
            ranks.starmap(write_sharded, [(rank, path, count) for rank in range(2)], chunksize=1)
    elif kind == "safetensors":
        safetensors.torch.save_file(numbered_weights(count, first), path)
    else:
        torch.save(numbered_weights(count, first), path)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
    else:
        warnings.filterwarnings("ignore", "torch.distributed is")
        torch.set_num_threads(len(os.sched_getaffinity(0)))  # As in a program that sets nothing.
        trials = [merge_sharded, load_sharded, load_into_module, compare_weights]
        serve({trial.__name__: trial for trial in trials})
