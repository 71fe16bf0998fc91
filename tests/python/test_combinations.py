"""Random pipelines, each against a naive model: a list of examples."""

import collections
import functools
import gzip
import itertools
import random
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from tables import json_lines, tar_of

import hodcart

FIELDS = [hodcart.Field("id", torch.int64), hodcart.Field("tokens", torch.int64, [-1], "padded")]


@dataclass
class Both:
    dataset: hodcart.Dataset
    model: list  # Each example is its id and its tokens.


def shifted(batch):
    return [
        row[:length] + 1
        for row, length in zip(batch["tokens"], batch.lengths("tokens"), strict=True)
    ]


class Maker:
    def __init__(self, seed, folder):
        self.draw, self.folder, self.numbers = random.Random(seed), folder, itertools.count()

    def source(self):
        draw, number = self.draw, next(self.numbers)
        ids = range(1000 * number, 1000 * number + draw.choice([9, 40, 300]))
        model = [(i, tuple(draw.choices(range(1, 200), k=draw.randint(1, 30)))) for i in ids]
        rows = [{"id": i, "tokens": list(tokens)} for i, tokens in model]
        path, cache_bytes = self.folder / f"source{number}", draw.choice([None, 4000])
        kind = draw.choice(["parquet", "arrow", "jsonl", "tar", "tar.gz", "python"])
        if kind == "python":
            return Both(hodcart.from_torch(rows, FIELDS), model)
        if kind.startswith("tar"):
            pairs = ([(f"{i}.id", b"%d" % i), (f"{i}.bin", bytes(tokens))] for i, tokens in model)
            path.write_bytes(tar_of([*itertools.chain(*pairs)], "w" + kind[3:].replace(".", ":")))
            shards = hodcart.tar_shards(
                path, ["id", "bin"], numbers=["id"], cache_bytes=cache_bytes
            )
            decoded = hodcart.with_fields(shards, FIELDS[1], lambda example: list(example["bin"]))
            return Both(hodcart.select_fields(decoded, ["id", "tokens"]), model)
        table = pa.Table.from_pylist(rows)
        if kind == "parquet":
            pq.write_table(table, path, row_group_size=draw.choice([1, 7, 100]))
        elif kind == "arrow":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, max_chunksize=11)
        else:
            path = path.with_suffix(".jsonl.gz")
            path.write_bytes(gzip.compress(json_lines(rows).encode()))
        return Both(hodcart.table_files(path, cache_bytes=cache_bytes), model)

    def pipeline(self, depth):
        if depth == 0:
            return self.source()
        draw, inner = self.draw, self.pipeline(depth - 1)
        dataset, model = inner.dataset, inner.model
        batched = {"batched": draw.random() < 0.5, "batch_size": draw.choice([1, 6, 1000])}
        storing = {
            "cache": draw.choice([None, self.folder / "cache"]),
            "workers": draw.randint(0, 3),
        }
        match draw.choice(
            ["filter", "map", "cached", "subset", "split", "split_by", "concat", "zip"]
        ):
            case "filter":
                every = draw.randint(3, 6)
                made = hodcart.filter(
                    dataset, lambda given: given["id"] % every > 0, **batched, **storing
                )
                after = Both(made, [example for example in model if example[0] % every > 0])
            case "map":
                shift = shifted if batched["batched"] else lambda example: example["tokens"] + 1
                made = hodcart.with_fields(dataset, FIELDS[1], shift, **batched)
                after = Both(made, [(i, tuple(t + 1 for t in tokens)) for i, tokens in model])
            case "cached":
                after = Both(hodcart.cached(dataset, **storing), model)
            case "subset":
                indices = draw.choices(range(len(model)), k=len(model))
                after = Both(hodcart.subset(dataset, indices), [model[i] for i in indices])
            case "split":
                indices = hodcart.split_indices(len(model), [0.8, 0.2], seed=3)[0]
                after = Both(hodcart.split(dataset, [0.8, 0.2], 3)[0], [model[i] for i in indices])
            case "split_by":
                parts = hodcart.split_by(dataset, "id", [0.8, 0.2])
                others = set(hodcart.column(parts[1], "id").tolist())
                after = Both(parts[0], [example for example in model if example[0] not in others])
            case "concat":
                other = self.pipeline(draw.randrange(depth))
                after = Both(hodcart.concat([dataset, other.dataset]), model + other.model)
            case "zip":
                sides = [hodcart.select_fields(dataset, [name]) for name in ["id", "tokens"]]
                after = Both(hodcart.zip(sides), model)
        return after if len(after.model) > 5 else inner


def examples_in(batch):
    rows = zip(batch["id"].tolist(), batch["tokens"].tolist(), batch.lengths("tokens"), strict=True)
    return [(i, tuple(tokens[:length])) for i, tokens, length in rows]


def documents_in(batch):
    """Each document of a packed row must have its own positions and targets."""
    documents = []
    for row in zip(
        *(batch[name].tolist() for name in ["segments", "tokens", "positions", "targets"]),
        strict=True,
    ):
        for segment, members in itertools.groupby(zip(*row, strict=True), lambda member: member[0]):
            _, tokens, positions, targets = zip(*members, strict=True)
            if segment > 0:
                assert positions == tuple(range(len(tokens))) and targets[:-1] == tokens[1:]
                assert targets[-1] == -100 or len(tokens) == len(row[0])  # It may be truncated.
                documents.append(tokens)
    return documents


def broken_epoch(draw, dataset, read, epoch, **options):
    """It stops after a few steps, again and again, and goes on with other ranks and workers."""
    seen, position = [], None
    for steps in [draw.randint(1, 3), draw.randint(1, 3), None]:
        ranks = draw.randint(1, 3)
        sizes = {} if "max_tokens" in options else {"batch_size": draw.choice([1, 4, 32])}
        make = functools.partial(
            hodcart.Loader, dataset, allow_empty_batches=True, **options, **sizes
        )
        loaders = [
            make(shard=hodcart.Shard(rank, ranks), workers=draw.randint(0, 3))
            for rank in range(ranks)
        ]
        for batches in itertools.islice(
            zip(*(each.epoch(epoch, position) for each in loaders), strict=True), steps
        ):
            position = batches[0].position()
            for batch in batches:
                assert batch.position() == position
                assert (
                    "max_tokens" not in options or batch["tokens"].numel() <= options["max_tokens"]
                )
                seen += read(batch)
    return collections.Counter(seen)


@pytest.mark.parametrize("seed", range(120))
def test_a_random_pipeline_gives_what_its_model_has(tmp_path, seed):
    maker = Maker(seed, tmp_path)
    draw, both = maker.draw, maker.pipeline(seed % 5)
    in_order = hodcart.Loader(both.dataset, batch_size=50)
    assert [example for batch in in_order for example in examples_in(batch)] == both.model

    dataset, expected, read = both.dataset, both.model, examples_in
    orders = ["sequential", "shuffled", "block_shuffled", "streamed"]
    options = {"order": draw.choice(orders), "seed": seed, "lanes": draw.choice([None, 2, 16])}
    match draw.choice(["plain", "budget", "packed"]):
        case "budget":
            options["max_tokens"] = draw.choice([30, 200])
        case "packed":
            length, too_long = draw.choice([(30, "cut"), (20, "drop"), (20, "truncate")])
            dataset = hodcart.packed(dataset, length=length, packing="whole", too_long=too_long)
            expected = [t[:length] for _, t in both.model if len(t) <= length or too_long != "drop"]
            read = documents_in
    if draw.random() < 0.7:
        assert broken_epoch(
            draw, dataset, read, draw.randrange(3), **options
        ) == collections.Counter(expected)
        return

    # A mix of one source gives each example once in each pass. One of two is as an unbroken run.
    options["order"] = "shuffled"
    if "max_tokens" in options and not dataset.has_lengths():
        dataset = hodcart.cached(dataset)
    twice = hodcart.mix([(dataset, 1)], size=2 * len(dataset))
    assert broken_epoch(draw, twice, read, 1, **options) == collections.Counter(2 * expected)
    blend = hodcart.mix([(dataset, 3), (hodcart.subset(dataset, [0]), 1)], size=100)
    whole = hodcart.Loader(blend, **options).epoch(2)
    assert broken_epoch(draw, blend, read, 2, **options) == collections.Counter(
        example for batch in whole for example in read(batch)
    )
