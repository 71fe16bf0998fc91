"""The package's loader, batches, options and errors."""

import ast
import copy
import inspect
import json
import pickle
import typing
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
import torch

import hodcart


def numbers(count=10):
    return hodcart.tensor_dataset({"x": torch.arange(count)})


def rows(batches):
    return [batch["x"].tolist() for batch in batches]


def shuffled(**options):
    return hodcart.Loader(numbers(), batch_size=3, order="shuffled", seed=1, **options)


def test_each_loop_takes_the_next_epoch_and_is_whole():
    loader = shuffled()
    epochs = [rows(loader.epoch(epoch)) for epoch in range(4)]
    assert epochs[0] != epochs[1] and len(loader) == len(loader.epoch(0)) == 4
    assert rows(loader) == epochs[0]
    assert rows([next(iter(loader))]) == epochs[1][:1]
    assert rows(loader) == epochs[2]
    early = iter(loader)
    loader.sampler.set_epoch(1)
    assert rows(early) == epochs[1]
    assert rows([loader.batch(3, 2)]) == epochs[3][2:3]
    assert rows(loader) == epochs[2]


@pytest.mark.parametrize("taken", range(10))
def test_a_state_resumes_exactly_from_anywhere(taken):
    def steps(loader, first_epoch, sets_epochs):
        for epoch in range(first_epoch, 3):
            if sets_epochs:
                loader.set_epoch(epoch)
            yield from loader

    whole = rows(steps(shuffled(), 0, False))
    loader = shuffled()
    running = steps(loader, 0, False)
    seen = rows(next(running) for _ in range(taken))
    state = json.loads(json.dumps(loader.state_dict()))
    for first_epoch, sets_epochs in [(state["epoch"], False), (state["epoch"], True), (0, True)]:
        resumed = shuffled(workers=0)
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert seen + rows(steps(resumed, first_epoch, sets_epochs)) == whole


def test_the_state_after_a_loop_begins_the_next_epoch():
    loader, resumed = shuffled(), shuffled()
    rows(loader)
    resumed.load_state_dict(loader.state_dict())
    assert rows(resumed) == rows(loader.epoch(1))
    with pytest.raises(ValueError, match="seed"):
        hodcart.Loader(numbers(), order="shuffled", seed=2).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="not a loader's position"):
        resumed.load_state_dict({})


def test_a_peek_inside_a_loop_leaves_its_state_right():
    loader = shuffled()
    for number, batch in enumerate(loader):
        assert loader.state_dict() == batch.position()
        if number == 1:
            next(iter(loader))
    assert rows(loader) == rows(loader.epoch(1))


def test_a_peek_does_not_use_up_a_loaded_state():
    loader = shuffled()
    state = loader.batch(0, 1).position()
    loader.load_state_dict(state)
    next(iter(loader))
    for expected in [loader.epoch(0, state), loader.epoch(0)]:
        loader.set_epoch(0)
        assert rows(loader) == rows(expected)


def test_a_stale_length_under_max_tokens_is_an_error():
    lengths = np.random.default_rng(0).integers(1, 40, 50_000)
    documents = hodcart.with_lengths(numbers(len(lengths)), lengths)
    loader = hodcart.Loader(documents, order="shuffled", max_tokens=100)
    sizes = [len(loader.epoch(epoch)) for epoch in range(9)]
    other = next(epoch for epoch, size in enumerate(sizes) if size != sizes[0])
    assert len(loader) == sizes[0]
    loader.sampler.set_epoch(other)
    with pytest.raises(ValueError, match="reload_dataloaders_every_n_epochs"):
        next(iter(loader))
    assert len(loader) == sizes[other] == sum(1 for _ in loader)


def test_tensors_pass_with_no_copy_and_held_ones_never_change():
    array = np.zeros((64, 100), np.float32)
    loader = hodcart.Loader(hodcart.tensor_dataset({"x": array}), batch_size=2)
    array[:] = np.arange(64)[:, None]
    holders = [lambda x: x, lambda x: x[0], lambda x: x.numpy(), lambda x: x.untyped_storage()]
    held = [holders[i % 4](batch["x"]) for i, batch in enumerate(loader)]
    for i, each in enumerate(held):
        tensor = torch.empty(0).set_(each) if i % 4 == 3 else torch.as_tensor(each)
        assert tensor.flatten()[0] == 2 * i
    addresses = {batch["x"].data_ptr() for _ in range(20) for batch in loader}
    assert len(addresses) < 32


@pytest.fixture
def table(parquet):
    columns = {
        "n": [1, 2, 3],
        "tokens": [[1], [2, 3], []],
        "ids": [[4, 5], [], [6]],
        "text": ["é", "", "c"],
        "tags": [["a", "b"], [], ["c"]],
        "file": [b"\xff", b"", b"ok"],
    }
    return hodcart.table_files(Path(parquet(columns)), ragged="ids")


def test_a_batch_is_a_mapping_of_plain_values(table):
    loaded = hodcart.Loader(table, batch_size=3).batch(0, 0)
    assert isinstance(loaded, Mapping) and loaded.indices() == [0, 1, 2]
    assert "tokens: int64[3, 2]" in repr(loaded) and "tags: list[str]" in repr(table)
    for batch in [
        loaded.to("cpu"),
        copy.copy(loaded),
        type(loaded)(dict(loaded)),
        pickle.loads(pickle.dumps(loaded)),
    ]:
        assert list(batch) == ["n", "tokens", "tokens.lengths", "ids", "text", "tags", "file"]
        assert batch.size() == 3 and batch[0].tolist() == [1, 2, 3] and len(batch.values()) == 7
        assert batch["tokens"].tolist() == [[1, 0], [2, 3], [0, 0]]
        assert batch.lengths("tokens").tolist() == [1, 2, 0]
        assert batch.values("ids").tolist() == [4, 5, 6] and batch.offsets("ids").tolist() == [
            0,
            2,
            2,
            3,
        ]
        assert [row.tolist() for row in batch.list("ids")] == [[4, 5], [], [6]]
        assert batch["text"] == ["é", "", "c"] and batch["tags"] == [["a", "b"], [], ["c"]]
        assert batch["file"] == [b"\xff", b"", b"ok"] and batch.get("absent") is None
    moved = hodcart.Loader(table, batch_size=3).batch(0, 0).to("meta")
    assert moved["n"].is_meta and moved.values("ids").is_meta and moved["ids"][2].is_meta
    assert not moved.lengths("tokens").is_meta and moved.position() == loaded.position()


def test_a_dataset_is_a_sequence(table):
    assert len(table) == 3 and [example["text"] for example in table] == ["é", "", "c"]
    assert table[-1]["file"] == b"ok" and table[1]["tokens"].tolist() == [2, 3]
    assert hodcart.cached(table)[2]["file"] == b"ok"
    assert table.fields()[1] == hodcart.Field("tokens", torch.int64, [-1], "padded")
    with pytest.raises(IndexError):
        table[3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: shuffled(batchsize=2), TypeError, "Did you mean 'batch_size'.*drop_last"),
        (lambda: shuffled(num_workers=2), TypeError, "Did you mean 'workers'"),
        (lambda: hodcart.Loader(numbers(), order="shuffle"), ValueError, "'streamed'.*'shuffled'"),
        (lambda: shuffled(workers="2"), TypeError, "workers must be a whole number"),
        (lambda: shuffled(workers=2**40), ValueError, "workers must be from"),
        (lambda: shuffled(drop_last="no"), TypeError, "drop_last must be True or False"),
        (lambda: shuffled(shard=hodcart.Shard(2, 2)), ValueError, "rank"),
        (lambda: shuffled(sampler=torch.utils.data.RandomSampler([1])), TypeError, "Sampler"),
        (lambda: hodcart.Loader("folder"), TypeError, "needs a dataset"),
        (lambda: hodcart.subset(numbers(), torch.tensor([True])), TypeError, "whole numbers"),
        (lambda: hodcart.subset(numbers(), [0.5]), TypeError, "whole number"),
        (lambda: hodcart.subset(numbers(), {1, 2}), TypeError, "a list"),
        (lambda: hodcart.subset(numbers()), TypeError, "needs indices"),
        (lambda: hodcart.packed(numbers(), 8), TypeError, "at most 1 by position"),
        (lambda: hodcart.decoded_audio(numbers(), "x", mel={"nmels": 1}), TypeError, "'n_mels'"),
        (lambda: hodcart.table_files("absent/*.csv"), FileNotFoundError, "absent"),
        (lambda: hodcart.load(__file__), hodcart.Error, "test_package.py"),
    ],
)
def test_a_wrong_call_raises_the_fitting_exception(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_stubs_have_the_extensions_names_and_options():
    stubs = ast.parse((Path(hodcart.__file__).parent / "_core.pyi").read_text())
    declared = {node.name: node for node in stubs.body if hasattr(node, "name")}
    core = {name: value for name, value in vars(hodcart._core).items() if name[:2] != "__"}
    assert set(declared) == set(core)
    for name, value in core.items():
        node = declared[name]
        assert name.startswith("_") or value.__doc__, name
        if isinstance(node, ast.ClassDef):
            methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
            assert {n for n in vars(value) if n[0] != "_"} - {
                "get",
                "keys",
                "items",
                "values",
            } <= set(methods)
            assert all(hasattr(value, method) for method in methods)
            if not name.startswith("Image") or "__init__" not in methods:
                continue
            node = methods["__init__"]
        names = [each.arg for each in node.args.args if each.arg != "self"]
        if node.args.kwarg:
            options = getattr(hodcart._options, node.args.kwarg.annotation.slice.attr)
            names += typing.get_type_hints(options, vars(hodcart._options))
        if name not in ("example", "_row_text"):
            with pytest.raises(TypeError) as raised:
                value(misspelt=1)
            assert str(raised.value).split("It takes: ")[1] == (", ".join(names) or "none")
    assert inspect.signature(hodcart.packed).parameters["packing"].default == "chop"


def test_samplers_progress_and_the_log(capsys):
    sampler = hodcart.Sampler(3, lambda epoch, batch, random: [epoch, batch, random.integer(5, 6)])
    assert rows(hodcart.Loader(numbers(), sampler=sampler).epoch(4)) == [
        [4, b, 5] for b in range(3)
    ]
    balanced = hodcart.class_sampler(torch.arange(10) % 2, classes=2, examples=2)
    assert all(
        sum(x % 2 for x in row) == 2 for row in rows(hodcart.Loader(numbers(), sampler=balanced))
    )

    reports = []
    hodcart.column(numbers(), "x", progress=lambda *report: reports.append(report))
    assert reports[-1] == (10, 10) and capsys.readouterr().err == ""
    hodcart.column(numbers(), "x", progress=True)
    assert "column: 100%" in capsys.readouterr().err

    lines = []
    hodcart.set_log(lines.append)
    odd = hodcart.make_dataset(3, ["x"], lambda index: 1 // (index - 1))
    loader = hodcart.Loader(odd, batch_size=3, on_error="skip")
    assert rows(loader) == [[-1, 1]]
    hodcart.set_log(None)
    assert len(lines) == 1 and "example 1: ZeroDivisionError" in lines[0]
    assert loader.stats().skipped == 1 and "examples" in str(loader.stats())
