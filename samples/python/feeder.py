"""Prepares batches in Python, and sends them to the C++ sample `fed_trainer` with no copy.

fed_trainer &
python feeder.py
"""

import argparse
import math

import torch

import hodcart


def spiral_point(index: int, random: hodcart.Random) -> dict[str, object]:
    """It stands for whatever only Python can read."""
    arm = index % 3
    radius = random.uniform(0.1, 1)
    angle = 2 * math.pi * arm / 3 + 3 * radius + random.normal(0, 0.1)
    return {"x": [radius * math.cos(angle), radius * math.sin(angle)], "label": arm}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--inbox", default="fed_trainer", help="the trainer's name")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    fields = [hodcart.Field("x", torch.float32, [2]), hodcart.Field("label", torch.int64)]
    spirals = hodcart.make_dataset(6000, fields, spiral_point)
    loader = hodcart.Loader(
        spirals, batch_size=64, order="shuffled", allocator=hodcart.shared_allocator()
    )
    with hodcart.Outbox(options.inbox, capacity=4) as trainer:
        for _ in range(options.epochs):
            for batch in loader:
                trainer.send(batch)


if __name__ == "__main__":
    main()
