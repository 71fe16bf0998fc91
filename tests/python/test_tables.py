"""table_files against pyarrow, on Parquet and Arrow IPC."""

import datetime
import decimal
import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from tables import check_errors, columns_in

ROWS = 2500
draw = np.random.default_rng(0)


def numbers(dtype, *shape):
    if np.dtype(dtype).kind == "f":
        return draw.normal(size=(ROWS, *shape)).astype(dtype)
    limits = np.iinfo(dtype)
    return draw.integers(limits.min, limits.max, (ROWS, *shape), dtype, endpoint=True)


WORDS = [f"wörd {i % 7}" * (i % 4) for i in range(ROWS)]
LISTS = [list(range(i, i + i % 5)) for i in range(ROWS)]
EVERY_TYPE = pa.table(
    {
        name: numbers(name)
        for name in ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
    }
    | {
        "bool": numbers("i1") > 0,
        "string": WORDS,
        "large": pa.array(WORDS, pa.large_string()),
        "view": pa.array(WORDS, pa.string_view()),
        "binary": [bytes([i % 256, 0]) * (i % 3) for i in range(ROWS)],
        "digest": pa.array([b"%04d" % i for i in range(ROWS)], pa.binary(4)),
        "category": pa.DictionaryArray.from_arrays(np.arange(ROWS) % 3, ["c", "a", "b"]),
        "coded": pa.DictionaryArray.from_arrays(np.arange(ROWS) % 2, [0.5, 7.0]),
        "list": LISTS,
        "large_list": pa.array(LISTS, pa.large_list(pa.float32())),
        "truths": [[n % 2 == 0 for n in row] for row in LISTS],
        "fixed": pa.array(numbers("f4", 3).tolist(), pa.list_(pa.float32(), 3)),
        "grid": pa.array(numbers("i2", 2, 3).tolist(), pa.list_(pa.list_(pa.int16(), 3), 2)),
        "boxes": [[[n, n + 1] for n in row] for row in LISTS],
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(numbers("f4", 4)),
        "struct": [{"a": i, "b": {"c": WORDS[i]}} for i in range(ROWS)],
        "objects": [[{"id": n} for n in row] for row in LISTS],
        "date": pa.array(range(ROWS), pa.date32()),
        "time": pa.array(range(ROWS), pa.time64("us")),
        "moment": pa.array(range(ROWS), pa.timestamp("ns", "UTC")),
        "duration": pa.array(range(ROWS), pa.duration("ms")),
    }
)


def as_plain(table):
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_temporal(column.type):
            plain = pa.int32() if column.type.bit_width == 32 else pa.int64()
            columns[name] = [n for chunk in column.chunks for n in chunk.view(plain).to_pylist()]
        else:
            columns[name] = [v.encode() if isinstance(v, str) else v for v in column.to_pylist()]
    structs = columns.pop("struct")
    return columns | {
        "struct.a": [row["a"] for row in structs],
        "struct.b.c": [row["b"]["c"].encode() for row in structs],
        "objects.id": [[entry["id"] for entry in row] for row in columns.pop("objects")],
    }


def write_arrow(table, path, writer, codec=None):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with writer(str(path), table.schema, options=options) as file:
        file.write_table(table, 1100)


def test_every_type_and_codec_is_as_pyarrow_reads_it(tables, tmp_path):
    expected = {}
    variants = [
        {"compression": codec} for codec in ["snappy", "none", "gzip", "brotli", "lz4", "zstd"]
    ]
    variants.append({"use_dictionary": False, "data_page_version": "2.0", "data_page_size": 999})
    for number, options in enumerate(variants):
        path = tmp_path / f"{number}.parquet"
        pq.write_table(EVERY_TYPE, path, row_group_size=1100, **options)
        expected[path] = pq.ParquetFile(path).read()
    for codec in [None, "lz4", "zstd"]:
        for writer in [pa.ipc.new_file, pa.ipc.new_stream]:
            path = tmp_path / f"{codec}.{writer.__name__}"
            write_arrow(EVERY_TYPE, path, writer, codec)
            expected[path] = EVERY_TYPE
    replies = tables(*({"files": [str(path)]} for path in expected))
    for (path, table), reply in zip(expected.items(), replies, strict=True):
        ours, theirs = columns_in(reply), as_plain(table)
        theirs.pop("objects", None)
        assert ours.keys() == theirs.keys() and not reply["skipped"]
        assert [name for name in theirs if ours[name] != theirs[name]] == [], path.name
        dtypes = [reply["batches"][0][name].dtype for name in ["u2", "f2", "bool", "large_list"]]
        assert dtypes == [torch.uint16, torch.float16, torch.bool, torch.float32]


def test_columns_of_plain_numbers_with_nulls_across_batches(tables, parquet):
    count = 70_000
    is_null = np.arange(count) % 977 == 5
    columns = {
        name: pa.array(np.arange(count, dtype=name), mask=is_null)
        for name in ["f4", "f8", "i4", "i8"]
    }
    required = pa.schema([pa.field("n", pa.int64(), nullable=False)])
    requests = [{"files": [parquet(columns)], "nulls": dict.fromkeys(columns, -1)}]
    requests.append({"files": [parquet(pa.table([np.arange(count)], required), "required")]})
    with_nulls, without = map(columns_in, tables(*requests))
    assert with_nulls == dict.fromkeys(columns, np.where(is_null, -1, np.arange(count)).tolist())
    assert without == {"n": list(range(count))}


def test_other_types_are_refused_by_name_unless_left_out(tables, parquet):
    odd = {
        "money": [decimal.Decimal("1.5")],
        "words": [[[["a"]]]],
    }
    path = parquet(odd | {"n": [7]})
    cases = [(f'"{name}" holds', {"files": [path], "columns": [name]}) for name in odd]
    check_errors(tables, cases)
    assert columns_in(tables({"files": [path], "columns": ["n"]})[0]) == {"n": [7]}


def test_a_stack_rounds_nothing_unless_asked(tables, parquet):
    small, large = np.float32([0.5, 1, 2]), [2**40 + 1, 2, 3]
    request = {"files": [parquet({"A 1": small, "b": large, "c": np.int8([1, 2, -3])})]}
    wide, narrow, single, misfit = tables(
        request | {"columns": ["c"], "stack": [("x", ["a_1", "b"])]},
        request | {"stack": [("x", ["c", "A 1", "c", "A 1", "c"])]},
        request | {"stack": [("x", ["b", "c"])], "dtypes": {"x": torch.float32}},
        request | {"columns": ["b", "c"], "dtypes": dict.fromkeys("bc", torch.uint8)},
    )
    assert columns_in(wide) == {"c": [1, 2, -3], "x": [[0.5, 2**40 + 1], [1, 2], [2, 3]]}
    assert columns_in(narrow)["x"][2] == [-3, 2, -3, 2, -3]
    assert [r["batches"][0]["x"].dtype for r in (narrow, single)] == [torch.float32] * 2
    assert columns_in(misfit) == {"b": [2], "c": [2]}
    assert 't.parquet, row 2: the column "c" has a number that uint8' in misfit["skipped"][1]


def test_a_null_is_a_bad_example_unless_it_has_a_value(tables, parquet):
    columns = {
        "n": [1, None, 3, 4, 5, 6],
        "text": ["a", "b", None, "d", "e", "f"],
        "list": [[1], [], [2], None, [3, None], [4]],
        "s": [{"x": 0.5}] * 5 + [None],
    }
    request = {"files": [parquet(columns)]}
    strict, filled = tables(
        request, request | {"nulls": {"n": -1, "text": "?", "list": 9, "s.x": 0}}
    )
    assert columns_in(strict) == {"n": [1], "text": [b"a"], "list": [[1]], "s.x": [0.5]}
    named = [message.split('"')[1] for message in strict["skipped"]]
    assert named == ["n", "text", "list", "list", "s.x"]
    assert columns_in(filled) == {
        "n": [1, -1, 3, 4, 5, 6],
        "text": [b"a", b"b", b"?", b"d", b"e", b"f"],
        "list": [[1], [], [2], [], [3, 9], [4]],
        "s.x": [0.5] * 5 + [0],
    }
    [uneven] = tables({"files": [parquet({"rows": [[[1], [2, 3]], [[4]]]})]})
    assert columns_in(uneven) == {"rows": [[[4]]]} and "different lengths" in uneven["skipped"][0]


def test_classes_come_from_hugging_face_or_from_text(tables, parquet):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["z", "y"]}}
    pictures = [{"bytes": b"one", "path": None}, {"bytes": b"two", "path": "2.png"}]
    path = parquet(
        {"image": pictures, "label": [1, 0], "kind": ["dog", "cat"]},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    stated, found, given = tables(
        {"files": [path], "classes_of": "label"},
        {"files": [path], "classes": {"kind": []}, "classes_of": "kind"},
        {"files": [path], "classes": {"kind": ["ant", "bee", "dog"]}},
    )
    assert stated["classes"] == ["z", "y"]
    assert columns_in(stated)["image.bytes"] == [b"one", b"two"]
    assert (found["classes"], columns_in(found)["kind"]) == (["cat", "dog"], [1, 0])
    assert columns_in(given)["kind"] == [2] and '"cat", which is none' in given["skipped"][0]


def test_lists_can_be_packed_and_budgeted(tables, parquet):
    request = {"files": [parquet({"tokens": LISTS, "id": range(ROWS)}, row_group_size=300)]}
    rows, streamed, budgeted = tables(
        request | {"packed": 7},
        request | {"packed": 7, "streamed": True},
        request | {"max_tokens": 12},
    )
    every = [token for document in LISTS for token in document]
    assert sum(columns_in(rows)["tokens"], [])[: len(every)] == every
    assert sorted(columns_in(streamed)["tokens"]) == sorted(columns_in(rows)["tokens"])
    assert sorted(columns_in(budgeted)["id"]) == list(range(ROWS))
    assert max(batch["tokens"].numel() for batch in budgeted["batches"]) == 12
    [null] = tables({"files": [parquet({"tokens": [[1], None, [2]]})], "packed": 1})
    assert len(null["skipped"]) == 1


def test_files_follow_each_other_in_a_small_cache(tables, parquet, tmp_path):
    for i in range(3):
        ids = np.arange(1000 * i, 1000 * i + 1000)
        parquet(
            dict([("id", ids), ("twice", 2 * ids)][:: (-1) ** i]),
            f"{i:02}.parquet",
            row_group_size=10,
        )
    parquet({"id": pa.array([], pa.int64()), "twice": pa.array([], pa.int64())}, "03.parquet")
    request = {"files": [f"{tmp_path}/{{00..03}}.parquet"], "block_bytes": 4000, "batch_size": 32}
    in_order, streamed = map(columns_in, tables(request, request | {"streamed": True}))
    assert in_order["id"] == list(range(3000)) == sorted(streamed["id"]) != streamed["id"]
    assert streamed["twice"] == [2 * n for n in streamed["id"]]


def test_bad_files_and_options_say_what_is_wrong(tables, parquet, tmp_path):
    good = parquet({"a": [1], "when": [datetime.datetime(2020, 1, 1)]})
    data = Path(good).read_bytes()
    write_arrow(pa.table({"a": [1]}), tmp_path / "stream", pa.ipc.new_stream)
    stream = (tmp_path / "stream").read_bytes()
    files = {"cut": data[:-9], "page.parquet": b"<html>", "ended": stream[:-8], "twice": stream * 2}
    for name, content in (files | {"x.csv.gz": b"\x1f\x8b\x08"}).items():
        (tmp_path / name).write_bytes(content)
    zoned = pa.array([0], pa.timestamp("ms", "UTC"))
    cases = [
        (
            '"a" holds text, but in t.parquet it holds int64',
            [good, parquet({"a": ["1"]}, "f")],
            ["a"],
        ),
        ('"when" holds timestamp[ms, tz', [good, parquet({"a": [1], "when": zoned}, "ms")], []),
        ('no column "when"', [good, parquet({"a": [1]}, "fewer")], []),
        ('fewer: it has no column "when"', [f"{tmp_path}/fewer", good], []),
        ('no column "b", but has "a", "when"', [good], ["b"]),
        ("cut: ", [f"{tmp_path}/cut"], []),
        ("not Parquet", [f"{tmp_path}/page.parquet"], []),
        ("end marker", [f"{tmp_path}/ended"], []),
        ("more follows", [f"{tmp_path}/twice"], []),
        ("cut short", [f"{tmp_path}/x.csv.gz"], []),
        ("cannot open", [f"{tmp_path}/absent"], []),
        ("an address begins with", ["ftp://127.0.0.1/a.parquet"], []),
        ("over 1000000 files", ["{0..9999999}"], []),
    ]
    check_errors(
        tables,
        [(part, {"files": files, "columns": columns}) for part, files, columns in cases]
        + [
            ('`nulls` names "b"', {"files": [good], "nulls": {"b": 0}}),
            ("cannot be 0.5", {"files": [good], "nulls": {"a": 0.5}}),
            (
                "classes are for text",
                {"files": [parquet({"a": [0.5]}, "half")], "classes": {"a": []}},
            ),
        ],
    )


def test_damage_and_change_are_errors(tables, parquet):
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    path = Path(
        parquet(
            {"a": [b"first", b"later"], "b": [1, 2]},
            row_group_size=1,
            write_statistics=False,
            **options,
        )
    )
    path.write_bytes(path.read_bytes().replace(b"later", b"LATER"))
    damaged, unread = tables({"files": [str(path)]}, {"files": [str(path)], "columns": ["b"]})
    assert columns_in(damaged)["b"] == [1] and "CRC" in damaged["skipped"][0]
    assert columns_in(unread)["b"] == [1, 2]
    for warm in [{}, {"warm": True}]:
        old, new = parquet({"a": [1, 2]}, "old"), parquet({"a": [3, 4]}, "new")
        [reply] = tables({"files": [old], "replaced": old, "replacement": new} | warm)
        assert reply["kind"] == "changed" and old in reply["error"]


def test_a_damaged_size_in_an_arrow_file_names_the_file(tables, tmp_path):
    rows, saved = pa.table({"a": [1, 2], "b": [3, 4]}), pa.BufferOutputStream()
    with pa.ipc.new_file(saved, rows.schema) as writer:
        writer.write_table(rows)
    sound, requests = saved.getvalue().to_pybytes(), []
    for offset in range(7, len(sound), 8):  # The highest byte of each 64-bit number.
        path = tmp_path / f"{offset}.arrow"
        path.write_bytes(sound[:offset] + b"\x0a" + sound[offset + 1 :])
        requests.append({"files": [str(path)], "columns": ["a"]})
    errors = [reply["error"] for reply in tables(*requests) if "error" in reply]
    assert errors and all(".arrow" in error for error in errors)


def test_labels_are_padded_with_what_a_loss_ignores(tables, parquet):
    tags = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": ["o", "b"]}}
    lists = pa.array([[1, 1], [1]], pa.list_(pa.uint8()))
    path = parquet(
        {"ids": lists, "labels": lists, "tags": lists},
        metadata={"huggingface": json.dumps({"info": {"features": {"tags": tags}}})},
    )
    request = {"files": [path]}
    default, given = tables(request, request | {"padding": {"ids": 7, "labels": 0, "tags": -1}})
    for reply, paddings in [(default, [0, -100, -100]), (given, [7, 0, -1])]:
        fields = [reply["batches"][0][name] for name in ["ids", "labels", "tags"]]
        assert [field[1].tolist() for field in fields] == [[1, padding] for padding in paddings]
        assert [field.dtype for field in fields] == [
            torch.int64 if padding < 0 else torch.uint8 for padding in paddings
        ]
    narrow = request | {"dtypes": {"labels": torch.uint8}}
    misspelt = request | {"padding": {"id": 1}}
    check_errors(tables, [("another `padding`", narrow), ('`padding` names "id"', misspelt)])


def test_hugging_face_labels_take_the_order_of_given_classes(tables, parquet):
    def labelled(name, names, labels):
        features = {"label": {"_type": "ClassLabel", "names": names}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        return parquet({"label": labels}, name, metadata)

    files = [labelled("a", ["dog", "cat"], [0, 1, -1]), labelled("b", ["cow", "dog"], [0, 1])]
    check_errors(tables, [("list them in `classes`", {"files": files})])
    found, given = tables(
        {"files": files, "classes": {"label": []}},
        {"files": files, "classes": {"label": ["dog", "cat"]}},
    )
    assert columns_in(found) == {"label": [2, 0, -1, 1, 2]}
    assert columns_in(given) == {"label": [0, 1, -1, 0]} and len(given["skipped"]) == 1


def test_nan_is_a_null_where_nulls_gives_a_value(tables, parquet):
    nan = float("nan")
    request = {"files": [parquet({"age": [31.0, nan], "runs": [[nan, 1], []], "kept": [nan, 1]})]}
    filled, whole = tables(
        request | {"nulls": {"age": 0, "runs": -1}},
        request
        | {"stack": [("x", ["age", "kept"])], "nulls": {"x": 5}}
        | {"dtypes": {"x": torch.int32}},
    )
    columns = columns_in(filled)
    assert (columns["age"], columns["runs"]) == ([31, 0], [[-1, 1], []])
    assert np.isnan(columns["kept"][0])
    assert columns_in(whole) == {"x": [[31, 5], [5, 1]]}


def test_a_stack_does_not_round_a_long_whole_number(tables, parquet):
    path = parquet({"id": [2**53 + 1, 2**53 + 2], "score": [0.5, 1.5]})
    [reply] = tables({"files": [path], "stack": [("x", ["id", "score"])]})
    assert columns_in(reply) == {"x": [[2**53 + 2, 1.5]]} and "cannot hold" in reply["skipped"][0]


def test_tensor_columns_keep_their_shape_and_permutation(tables, parquet):
    stored = np.arange(3 * 24, dtype=np.float32).reshape(3, 2, 3, 4)
    storage = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    for order in itertools.permutations(range(3)):
        kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=order)
        column = pa.ExtensionArray.from_storage(kind, storage)
        listed = pa.ListArray.from_arrays([0, 2, 2, 3], column)
        [reply] = tables({"files": [parquet({"x": column, "xs": listed}, row_group_size=2)]})
        # Arrow's specification: the tensor's dimension i is the stored dimension order[i].
        expected = stored.transpose(0, *(dim + 1 for dim in order)).tolist()
        assert columns_in(reply) == {"x": expected, "xs": [expected[:2], [], expected[2:]]}
    turned = stored[:, 0].copy().transpose(0, 2, 1)
    [reply] = tables(
        {"files": [parquet({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(turned)})]}
    )
    assert columns_in(reply) == {"x": turned.tolist()}
