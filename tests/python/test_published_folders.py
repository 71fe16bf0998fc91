"""Tables of many files: unlike types, partitions, splits and Hugging Face's folders."""

import datetime
import json

import datasets
import pyarrow as pa
import pyarrow.dataset
from tables import check_errors, columns_in


def test_files_may_differ_where_nothing_is_lost(tables, parquet, file):
    narrow = parquet(
        {"x": pa.array([1], "int32"), "t": pa.array([2], pa.timestamp("ms"))}, "narrow"
    )
    wide = parquet({"t": pa.array([3], pa.timestamp("us")), "x": [2**40], "note": ["a"]}, "wide")
    gaps = parquet({"x": pa.array([0.5, None], "float32"), "t": pa.nulls(2)}, "gaps")
    empty = [
        parquet({"x": pa.array([], "string")}, "empty"),
        *file("")["files"],
        *file("", "jsonl")["files"],
    ]
    lines = [
        file(text, "jsonl")["files"][0]
        for text in ['{"x": 1, "m": null}', '{"x": 2, "m": {"k": 3}}']
    ]
    whole, mixed, keys = tables(
        {"files": [*empty, narrow, wide], "nulls": {"note": "-"}},
        {"files": [narrow, gaps], "nulls": {"x": 0, "t": 0}},
        {"files": lines, "nulls": {"m.k": 0}},
    )
    assert columns_in(whole) == {"x": [1, 2**40], "t": [2000, 3], "note": [b"-", b"a"]}
    assert columns_in(mixed) == {"x": [1, 0.5, 0], "t": [2, 0, 0]}
    assert columns_in(keys) == {"x": [1, 2], "m.k": [0, 3]}


def test_hive_partitions_are_columns(tables, tmp_path):
    table = pa.table({"x": [0.5, 1.5, 2.5], "year": [2024, 9, None], "city": ["a/b c", "é", "é"]})
    for kind in ["parquet", "csv"]:
        settings = {"partitioning": ["year", "city"], "partitioning_flavor": "hive", "format": kind}
        pyarrow.dataset.write_dataset(table, tmp_path / kind, **settings)
        request = {"files": [str(tmp_path / kind)]}
        every, some = tables(
            request | {"nulls": {"year": 0}},
            request | {"columns": ["city", "x"], "classes": {"city": []}},
        )
        cities = [city.encode() for city in table["city"].to_pylist()]
        assert columns_in(every) == {"x": [0.5, 1.5, 2.5], "year": [2024, 9, 0], "city": cities}
        assert columns_in(some) == {"city": [0, 1, 1], "x": [0.5, 1.5, 2.5]}


def test_a_folder_gives_one_split(tables, tmp_path, parquet):
    names = ["train", "train_sft", "test", "unsupervised"]
    (tmp_path / "hub/data").mkdir(parents=True)
    for i, name in enumerate(names):
        parquet({"n": [i]}, f"hub/data/{name}-00000-of-00001.parquet")
    (tmp_path / "hub/figure.png").write_bytes(b"\x89PNG")
    hub = {"files": [str(tmp_path / "hub")]}
    replies = tables(*(hub | {"split": name} for name in names))
    assert [columns_in(reply)["n"] for reply in replies] == [[0], [1], [2], [3]]
    for name in ["en", "fr"]:
        (tmp_path / "two" / name).mkdir(parents=True)
        parquet({"n": [0]}, f"two/{name}/train-00000-of-00001.parquet")
    (tmp_path / "two/README.md").write_text(
        "---\nconfigs:\n- config_name: en\n- config_name: fr\n---"
    )
    cases = [
        ("unsupervised", hub),
        ('no split "validation"', hub | {"split": "validation"}),
        ("configurations", {"files": [str(tmp_path / "two")], "split": "train"}),
    ]
    check_errors(tables, cases)


def test_what_hugging_face_datasets_writes(tables, tmp_path):
    text, number = datasets.Value("string"), datasets.Value("int32")
    label = datasets.ClassLabel(names=["no", "yes"])
    picture = {"bytes": b"GIF", "path": None}
    kinds = {
        "label": (label, 1),
        "tags": (datasets.List(label), [1, 0]),
        "words": (datasets.LargeList(datasets.Value("large_string")), ["a", "é"]),
        "fixed": (datasets.List(number, length=2), [3, 4]),
        "grid": (datasets.Array2D((2, 2), "float32"), [[1, 2], [3, 4]]),
        "cube": (datasets.Array3D((None, 1, 2), "int8"), [[[1, 2]]]),
        "pair": (datasets.Translation(["de", "en"]), {"de": "ja", "en": "yes"}),
        "any": (datasets.TranslationVariableLanguages(["en"]), {"en": ["hi", "ho"]}),
        "chat": (datasets.List({"role": text}), [{"role": "user"}]),
        "image": (datasets.Image(decode=False), picture),
        "images": (datasets.List(datasets.Image(decode=False)), [picture]),
        "json": (datasets.Json(), {"a": 1}),
        "half": (datasets.Value("float16"), 0.5),
        "day": (datasets.Value("date32"), datetime.date(1970, 1, 3)),
    }
    features = datasets.Features({name: kind for name, (kind, _) in kinds.items()})
    rows = datasets.Dataset.from_list(
        [{name: value for name, (_, value) in kinds.items()}] * 3, features
    )
    # datasets 5.2 cannot save a translation beside an image, but it is stored as this struct.
    structs = {
        "pair": {"de": text, "en": text},
        "any": dict.fromkeys(["language", "translation"], datasets.List(text)),
    }
    saved = rows.cast(datasets.Features(features | structs))
    splits = datasets.DatasetDict(train=saved, test=saved.select([0]))
    splits.save_to_disk(tmp_path / "saved", num_shards=dict.fromkeys(splits, 1))
    datasets.load_from_disk(tmp_path / "saved")["train"].filter(lambda _: True)
    rows.to_parquet(tmp_path / "rows.parquet", batch_size=2)
    plain = {
        "label": 1,
        "tags": [1, 0],
        "fixed": [3, 4],
        "grid": [[1, 2], [3, 4]],
        "cube": [[[1, 2]]],
    }
    plain |= {"pair.de": b"ja", "image.bytes": b"GIF", "image.path": b"", "half": 0.5, "day": 2}
    lists = {"words": ["a", "é"], "any.translation": ["hi", "ho"], "chat.role": ["user"]}
    lists |= {"images.bytes": [b"GIF"], "images.path": [""]}
    for reply in tables(
        {"files": [str(tmp_path / "saved")], "split": "train", "classes_of": "tags"},
        {"files": [str(tmp_path / "rows.parquet")], "classes_of": "label"},
    ):
        columns = columns_in(reply)
        assert {name: columns[name] for name in plain} == {
            name: [v] * 3 for name, v in plain.items()
        }
        assert {name: columns[name][2] for name in lists} == lists
        assert (json.loads(columns["json"][0]), reply["classes"]) == ({"a": 1}, ["no", "yes"])
