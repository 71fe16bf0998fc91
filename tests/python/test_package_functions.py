"""Python's functions and datasets inside hodcart's."""

import collections
import pickle
import random
import time
import traceback

import numpy as np
import pytest
import torch

import hodcart

TEXTS = ["a" * (i % 7) + f" {i}" for i in range(50)]


@pytest.fixture
def table(parquet):
    return hodcart.table_files(parquet({"id": range(50), "text": TEXTS}, row_group_size=8))


def everything(dataset, name, **options):
    loader = hodcart.Loader(dataset, batch_size=16, **options)
    return [x.tolist() if torch.is_tensor(x) else x for batch in loader for x in batch[name]]


def test_maps_and_filters_agree_by_example_and_by_batch(table):
    def by_example(example):
        example["text"] = example["text"].upper()
        example["codes"] = [ord(c) for c in example["text"]]
        return example

    def by_batch(batch):
        texts = [text.upper() for text in batch["text"]]
        return {"text": texts, "codes": [[ord(c) for c in text] for text in texts]}

    one = hodcart.with_fields(table, ["text", "codes"], by_example)
    many = hodcart.with_fields(table, ["text", "codes"], by_batch, batched=True, batch_size=7)
    assert one.fields() == many.fields() and everything(one, "text") == [t.upper() for t in TEXTS]
    for order in ["shuffled", "streamed"]:
        for name in ["id", "text", "codes", "codes.lengths"]:
            assert everything(one, name, order=order) == everything(many, name, order=order)
    kept = [i for i in range(50) if i % 7 > 4]
    assert everything(hodcart.filter(one, lambda e: e["id"] in set(kept)), "id") == kept
    assert everything(hodcart.filter(many, lambda b: b["id"] % 7 > 4, batched=True), "id") == kept


def test_a_batched_function_runs_once_for_each_batch_in_any_order(table):
    sizes = []

    def double(batch):
        sizes.append(batch.size())
        return 2 * batch["id"]

    doubled = hodcart.with_fields(
        table, [("twice", torch.int32)], double, batched=True, batch_size=20
    )
    assert sorted(everything(doubled, "twice", order="shuffled")) == list(range(0, 100, 2))
    assert sorted(sizes) == [10, 20, 20]


def test_random_numbers_repeat_and_are_never_cached(table):
    noisy = hodcart.with_fields(table, "noise", lambda example: example.random().uniform())
    drawn = hodcart.make_dataset(50, ["noise"], lambda index, random: random.uniform())
    for dataset in [noisy, drawn]:
        values = everything(dataset, "noise", workers=0)
        assert len(set(values)) == 50 and values == everything(dataset, "noise", workers=3)
        with pytest.raises(ValueError, match="random"):
            hodcart.cached(dataset)
        with pytest.raises(ValueError, match="random"):
            hodcart.filter(dataset, lambda batch: batch["noise"] > 0, batched=True)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        (("y", torch.int64), 0.5, "cannot hold"),
        (("y", torch.uint8), -1, "cannot hold"),
        (("y", torch.int64), 2**70, "holds numbers"),
        (("y", torch.int64, [2]), [2**53 + 1, 0.0], "holds numbers"),
        (("y", torch.float16), 1e9, "cannot hold"),
        (("y", torch.float32, [2]), 1.0, "cannot take"),
        (("y", torch.int64), "3", "holds numbers"),
        (("y", torch.int64), None, "must return"),
        (("y", torch.int64), {"y": 1, "id": 2}, "its fields are"),
        (hodcart.text_list_field("y"), "text", "list of strings"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(table, field, value, words):
    with pytest.raises(hodcart.ExampleError, match=words):
        everything(hodcart.with_fields(table, [field], lambda example: value), "y")


def test_a_batched_function_cannot_pass_padding_or_a_wrong_count_off_as_data(table):
    padded = hodcart.Field("y", torch.int64, [-1], "padded")
    words = hodcart.with_fields(table, padded, lambda example: [1] * (example["id"] % 3))

    def mapped(function):
        return everything(hodcart.with_fields(words, padded, function, batched=True), "y.lengths")

    assert mapped(lambda b: {"y": b["y"] + 1, "y.lengths": b.lengths("y")}) == [
        i % 3 for i in range(50)
    ]
    with pytest.raises(hodcart.Error, match="padding would count"):
        mapped(lambda batch: batch["y"] + 1)
    with pytest.raises(hodcart.Error, match="one for each example"):
        mapped(lambda batch: [[1]])


def test_a_name_alone_never_makes_padding_into_data():
    source = hodcart.from_torch([{"t": [7] * n} for n in [3, 2, 1]])
    with pytest.raises(ValueError, match="whether the function's tensor is padded"):
        hodcart.with_fields(source, "t", lambda batch: batch["t"] + 1, batched=True)


def test_hashes_of_64_bits_are_exact():
    hashes = [2**63 + 1, 5]
    assert hodcart.from_torch([{"h": hashes}])[0]["h"].tolist() == hashes


def test_what_a_function_keeps_stays_right(table):
    pairs = hodcart.with_fields(table, "pair", lambda example: torch.tensor([example["id"], 0]))
    kept = {}
    hodcart.filter(pairs, lambda e: kept.update({e.index(): (e, e["pair"])}))
    assert [kept[i][1][0] for i in range(50)] == list(range(50))
    with pytest.raises(ValueError, match="only during its call"):
        kept[0][0]["id"]


class Refusal(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code} {reason}")


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        Refusal(1, "no"),
        StopIteration(),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
    ],
)
def test_exceptions_arrive_with_their_tracebacks(table, error, batched):
    def faulty_function(given):
        if (torch.as_tensor(given["id"]) == 20).any():
            raise error
        return given["id"]

    dataset = hodcart.with_fields(table, "y", faulty_function, batched=batched)
    batches = iter(hodcart.Loader(dataset, batch_size=16))
    next(batches)
    with pytest.raises(hodcart.ExampleError) as raised:
        next(batches)
    assert raised.value.index == 20 and raised.value.position["next"] == 32
    assert raised.value.__cause__ is error
    assert isinstance(raised.value, type(error)) != isinstance(error, StopIteration)
    assert "in faulty_function" in "".join(traceback.format_exception(raised.value))
    assert pickle.loads(pickle.dumps(raised.value)).index == 20
    assert next(batches)["id"][0] == 32

    skipped = []
    assert len(everything(dataset, "y", on_error="skip", on_skip=skipped.append)) == 49
    assert [(each.index, each.cause) for each in skipped] == [(20, error)]
    with pytest.raises(hodcart.ExampleError, match="example 20"):
        hodcart.filter(table, faulty_function, batched=batched)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, MemoryError, ConnectionError])
def test_what_is_no_examples_fault_is_never_skipped(error):
    failures = [error]

    def read(index):
        if index == 5 and failures:
            raise failures.pop()
        return index

    dataset = hodcart.make_dataset(8, ["x"], read)
    batches = iter(hodcart.Loader(dataset, batch_size=4, on_error="skip"))
    next(batches)
    with pytest.raises(hodcart.SystemFailure if error is ConnectionError else error):
        next(batches)
    assert next(batches)["x"].tolist() == [4, 5, 6, 7]


def test_a_transform_changes_tensors_and_text(parquet):
    table = hodcart.table_files(parquet({"n": [1, 2], "text": ["é", ""], "tags": [["a"], []]}))

    def change(batch, random):
        batch["n"] = batch["n"] + random.integer(10, 11)
        batch["loud"] = [text.upper() for text in batch.pop("text")]
        batch["array"] = np.ones(2)

    batch = hodcart.Loader(table, batch_size=2, transform=change).batch(0, 0)
    assert list(batch) == ["n", "tags", "loud", "array"] and batch["n"].tolist() == [11, 12]
    assert batch["loud"] == ["É", ""] and batch["tags"] == [["a"], []]
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(hodcart.Loader(table, transform=lambda batch: next(iter([]))))
    with pytest.raises(RuntimeError, match="StopIteration"):
        hodcart.with_fields(table, [("y", torch.int64)], lambda example: next(iter([])))[0]


def test_a_transform_may_reuse_an_array_and_call_one_of_hodcarts():
    source = hodcart.tensor_dataset({"image": torch.ones(8, 3, 2, 2), "label": torch.arange(8)})
    mixup, buffer = hodcart.mixup_cutmix(classes=8), np.zeros(1)

    batches = list(
        hodcart.Loader(source, batch_size=4, workers=0, transform=lambda b, r: mixup(b, r))
    )
    assert batches[0]["label"].shape == (4, 8)
    loader = hodcart.Loader(
        source,
        batch_size=4,
        workers=0,
        transform=lambda b: {"first": (buffer.fill(b["label"][0]), buffer)[1]},
    )
    assert [batch["first"].item() for batch in list(loader)] == [0, 4]


def test_a_python_step_augments_an_image():
    pixels = torch.randint(256, (3, 3, 8, 8), dtype=torch.uint8)
    source = hodcart.tensor_dataset({"x": pixels})

    def images(step):
        dataset = hodcart.decoded_images(source, "x", size=8, dtype=torch.uint8, augment=[step])
        return hodcart.Loader(dataset, batch_size=3).batch(0, 0)["image"]

    assert torch.equal(images(lambda image: 255 - image), 255 - pixels)
    with pytest.raises(hodcart.ExampleError, match="uint8"):
        images(lambda image: image / 255)


Named = collections.namedtuple("Named", "picture name")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda i: (torch.ones(2), i), {"data": [[1, 1]] * 2, "target": [0, 1]}),
        (lambda i: (i, 0.1, "s"), {"0": [0, 1], "1": [0.1, 0.1], "2": ["s", "s"]}),
        (lambda i: Named(np.arange(2)[::-1], b"x"), {"picture": [[1, 0]] * 2, "name": [b"x"] * 2}),
        (lambda i: np.float32(i), {"data": [0, 1]}),
        (
            lambda i: {"labels": [7] * (i + 1), "meta": {"ok": True}},
            {"labels": [[7, -100], [7, 7]], "labels.lengths": [1, 2], "meta.ok": [True, True]},
        ),
    ],
)
def test_a_map_style_dataset_loads_as_it_is(make, expected):
    batch = next(iter(hodcart.Loader([make(0), make(1)], batch_size=2)))
    assert {k: v.tolist() if torch.is_tensor(v) else v for k, v in batch.items()} == expected


def test_a_datasets_global_draws_follow_the_loaders_seed_and_disturb_nobody():
    class Augmenting:
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return torch.tensor([random.random(), np.random.rand(), torch.rand(())])

    def next_draws(between):
        for seed in [random.seed, np.random.seed, torch.manual_seed]:
            seed(0)
        between()
        return Augmenting()[0].tolist()

    assert next_draws(lambda: everything(Augmenting(), "data")) == next_draws(lambda: None)
    joined = hodcart.concat([Augmenting()] * 2)
    values = everything(joined, "data")
    assert values == everything(joined, "data") != everything(joined, "data", seed=1)
    assert len({value for row in values for value in row}) == 48


def test_tensors_of_other_sizes_are_never_skipped():
    with pytest.raises(hodcart.ExampleError, match=r'\[-1, 4\], "padded"'):
        everything([torch.ones(n, 4) for n in [5, 13]], "data", on_error="skip")


def test_a_dataset_that_was_written_for_processes_is_safe_on_threads():
    class OneBuffer(torch.utils.data.Dataset):
        size, buffer = 200, torch.zeros(1)

        def __len__(self):
            return self.size

        def __getitem__(self, index):
            self.buffer[0] = index
            time.sleep(1e-4)
            return self.buffer

    dataset = OneBuffer()
    assert everything(dataset, "data", workers=4) == [[i] for i in range(200)]
    loader = hodcart.Loader(dataset)
    assert loader.stats().workers == 0
    dataset.size += 1
    with pytest.raises(hodcart.ChangedError):
        list(loader)


def test_a_change_in_place_to_an_examples_field_is_kept(parquet):
    def change(example):
        example["numbers"][0] = 9
        example["tags"].append("b")
        return {name: example[name] for name in ["numbers", "tags"]}

    table = hodcart.table_files(parquet({"numbers": [[1, 2]], "tags": [["a"]]}))
    changed = hodcart.with_fields(table, table.fields(), change)[0]
    assert changed["numbers"].tolist() == [9, 2] and changed["tags"] == ["a", "b"]
    assert table[0]["numbers"].tolist() == [1, 2]


def test_pytorchs_wrappers_and_loader_do_not_freeze_random_numbers():
    class Wrapper(torch.utils.data.Subset):
        pass

    data = torch.utils.data
    drawn = hodcart.make_dataset(4, ["x"], lambda index, random: random.uniform())
    for wrapped in [
        data.Subset(drawn, [0, -1]),
        data.ConcatDataset([drawn]),
        Wrapper(drawn, [0, 1]),
    ]:
        loader = hodcart.Loader(wrapped, batch_size=4)
        first, second, again = (loader.batch(epoch, 0)["x"].tolist() for epoch in [0, 1, 0])
        assert first == again and len({*first, *second}) == 2 * len(wrapped)
    theirs = data.DataLoader(drawn, batch_size=4)
    assert len({x for _ in range(2) for batch in theirs for x in batch["x"].tolist()}) == 8

    state = torch.get_rng_state()
    assert hodcart.example(drawn, 0) == hodcart.example(drawn, 0)
    assert hodcart.tensor_dataset({"x": torch.ones(1)})[0]["x"] == 1
    assert torch.equal(torch.get_rng_state(), state)


def test_draws_that_depend_on_other_draws_repeat_and_are_never_kept():
    class Sometimes:
        def __len__(self):
            return 16

        def __getitem__(self, index):
            return np.random.rand() if random.random() < 0.5 else 0.0

    values = []
    for seed in [0, 1]:  # With only one of these does the first example reach NumPy.
        random.seed(seed)
        values.append(everything(Sometimes(), "data"))
    assert values[0] == values[1]
    with pytest.raises(ValueError, match="random"):
        hodcart.with_fields(Sometimes(), "y", lambda batch: batch["data"], batched=True)
