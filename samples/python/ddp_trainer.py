"""A DistributedDataParallel trainer that resumes exactly, on any number of ranks.

    torchrun --standalone --nproc-per-node 2 ddp_trainer.py --checkpoint runs/a

It learns made-up points, or a table of yours with a column "label".
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import hodcart


def points(count: int) -> hodcart.Dataset:
    x = torch.randn(count, 8, generator=torch.Generator().manual_seed(0))
    return hodcart.tensor_dataset({"x": x, "label": x[:, :3].argmax(1)})


def table(path: Path) -> hodcart.Dataset:
    features = [field.name for field in hodcart.table_files(path).fields() if field.name != "label"]
    return hodcart.table_files(
        path,
        columns=["label"],
        stack={"x": features},
        dtypes={"x": torch.float32},
        classes={"label": []},
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--checkpoint", type=Path, required=True, help="a folder that all ranks see"
    )
    parser.add_argument("--table", type=Path, help="CSV, Parquet or JSON Lines")
    parser.add_argument("--examples", type=int, default=10_000, help="of made-up points")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--save-every", type=int, default=50, help="in steps")
    parser.add_argument(
        "--log", type=Path, help="appends each step's examples, a line for each rank"
    )
    options = parser.parse_args()

    dist.init_process_group("gloo")
    shard = hodcart.Shard.from_env()
    dataset = table(options.table) if options.table else points(options.examples)
    loader = hodcart.Loader(
        dataset, batch_size=options.batch_size, order="shuffled", seed=7, shard=shard
    )

    torch.manual_seed(0)
    classes = int(hodcart.column(dataset, "label").max()) + 1
    network = nn.Sequential(nn.Linear(len(dataset[0]["x"]), 64), nn.ReLU(), nn.Linear(64, classes))
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    run = hodcart.Checkpoints(options.checkpoint, keep=2, shard=shard)
    step, position = 0, None
    if last := run.latest():
        network.load_state_dict(last.state["model"])
        optimizer.load_state_dict(last.state["optimizer"])
        step, position = last.step, last.state["position"]
    model = DistributedDataParallel(network)

    def save() -> None:
        run.save(
            step,
            {
                "model": network.state_dict(),
                "optimizer": optimizer.state_dict(),
                "position": position,
            },
        )

    for epoch in range(options.epochs):
        totals = torch.zeros(2)
        for batch in loader.epoch(epoch, position):
            scores = model(batch["x"])
            # A rank's last batch may be smaller, or empty, so each example has the same weight.
            loss = nn.functional.cross_entropy(scores, batch["label"], reduction="sum")
            optimizer.zero_grad()
            torch.autograd.backward(loss / options.batch_size)
            optimizer.step()
            totals += torch.tensor([(scores.argmax(1) == batch["label"]).sum(), batch.size()])
            step, position = step + 1, batch.position()
            if options.log:
                with options.log.open("a") as log:
                    log.write(" ".join(map(str, [step, epoch, *batch.indices()])) + "\n")
            if step % options.save_every == 0:
                save()
        dist.all_reduce(totals)
        if shard.rank == 0 and totals[1] > 0:
            print(f"epoch {epoch}: accuracy {totals[0] / totals[1]:.1%}", flush=True)
    save()
    run.wait()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
