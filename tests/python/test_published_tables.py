"""Tables as they are published: compressed text, chats, categories and odd columns."""

import bz2
import datetime
import decimal
import gzip
import json
import lzma
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import torch
import xxhash
from tables import check_errors, columns_in, json_lines

CHATS = [
    {
        "id": i,
        "messages": [
            {"role": role, "content": f'turn "{turn}" of {i}\n' * (i % 3)}
            for turn, role in enumerate(["system", "user", "assistant"][: i % 4])
        ],
        "tags": [["é", ""], [], ["x"]][i % 3],
        "sentences": [["a", "b"], [], ["c"]][: i % 4],
    }
    for i in range(3000)
]


def zstd(data):
    return pa.Codec("zstd").compress(data, asbytes=True)


def lz4(data):
    return pa.Codec("lz4").compress(data, asbytes=True)


def written_every_way(rows, file, schema=None, **options):
    table = pa.Table.from_pylist(rows, schema)
    requests = []
    for settings in [
        {},
        {"use_dictionary": False, "data_page_size": 200, "write_batch_size": 7},
        {"data_page_version": "2.0", "dictionary_pagesize_limit": 300, "write_batch_size": 50},
    ]:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, row_group_size=1100, **settings)
        requests.append(file(sink.getvalue().to_pybytes(), "parquet", **options))
    for writer in [pa.ipc.new_file, pa.ipc.new_stream]:
        sink = pa.BufferOutputStream()
        with writer(sink, table.schema) as out:
            out.write_table(table, 1100)
        requests.append(file(sink.getvalue().to_pybytes(), "arrow", **options))
    if schema is None:
        requests.append(file(json_lines(rows), "jsonl", **options))
    return requests


def test_chats_and_lists_of_text(tables, file):
    requests = written_every_way(CHATS, file)
    requests.append(file(json.dumps(CHATS, indent=2), "json"))
    for number, reply in enumerate(tables(*requests)):
        columns = columns_in(reply)
        for member in ["role", "content"]:
            expected = [[turn[member] for turn in row["messages"]] for row in CHATS]
            assert columns[f"messages.{member}"] == expected, number
        assert columns["tags"] == [row["tags"] for row in CHATS]
        nested = [row["sentences"] for row in CHATS]
        assert columns["sentences"] == [sum(row, []) for row in nested]
        counts = [np.frombuffer(row, np.int64).tolist() for row in columns["sentences.counts"]]
        assert counts == [list(map(len, row)) for row in nested]
    for reply in tables(*(request | {"columns": ["Messages"]} for request in requests)):
        assert list(columns_in(reply)) == ["Messages.role", "Messages.content"]


def test_random_lists_with_nulls_are_as_written(tables, file):
    draw = random.Random(27)

    def maybe(value):
        return None if draw.random() < 0.1 else value

    def grid():
        return [[maybe(draw.randrange(9)) for _ in range(2)] for _ in range(draw.randrange(3))]

    rows = [
        {
            "n": maybe(draw.randrange(99)),
            "word": maybe(f"w{draw.randrange(200)}"),
            "ids": maybe([maybe(i) for i in range(draw.choice([0, 1, 3, 70]))]),
            "grid": maybe(grid()),
            "at": maybe({"x": maybe(0.5), "ys": maybe([maybe(1.5)])}),
        }
        for _ in range(6000)
    ]

    def filled(value):
        return (
            [filled(v) for v in value]
            if isinstance(value, list)
            else -1
            if value is None
            else value
        )

    expected = {
        "n": [filled(row["n"]) for row in rows],
        "word": [(row["word"] or "?").encode() for row in rows],
        "ids": [filled(row["ids"] or []) for row in rows],
        "grid": [filled(row["grid"] or []) for row in rows],
        "at.x": [filled((row["at"] or {}).get("x")) for row in rows],
        "at.ys": [filled((row["at"] or {}).get("ys") or []) for row in rows],
    }
    nulls = dict.fromkeys(expected, -1) | {"word": "?"}
    requests = written_every_way(rows, file, nulls=nulls)
    for number, reply in enumerate(tables(*requests)):
        assert (columns_in(reply), reply["skipped"]) == (expected, []), number


@pytest.mark.parametrize("count", [3, 40_000])
def test_compressed_text_is_the_same(tables, file, count):
    rows = [{"id": i, "text": f"words, {i} " * 4} for i in range(count)]
    expected = {"id": list(range(count)), "text": [row["text"].encode() for row in rows]}
    packers = {
        "gz": gzip.compress,
        "bz2": bz2.compress,
        "xz": lzma.compress,
        "zst": zstd,
        "lz4": lz4,
    }
    texts = {"jsonl": json_lines(rows), "csv": pd.DataFrame(rows).to_csv(index=False)}
    good, cut = [], []
    for kind, text in texts.items():
        for ending, pack in packers.items():
            data = text.encode()
            if ending == "xz":
                pack = lambda data: lzma.compress(data, preset=0)  # noqa: E731
            packed = pack(data[:50]) + pack(data[50:])
            good.append(file(packed, f"{kind}.{ending}", block_bytes=2 << 20))
            cut.append(("cut short", file(packed[:-9], f"{kind}.{ending}")))
    for request, reply in zip(good * 2, tables(*good, *good), strict=True):
        assert columns_in(reply) == expected, request
    check_errors(tables, cut)


def test_json_in_every_layout(tables, file):
    rows = [{"id": i, "text": 'a "}" and a \\' * (i % 9)} for i in range(30_000)]
    layouts = [
        json.dumps(rows),
        "\ufeff\n" + json.dumps(rows, indent=2).replace("\n", "\r\n") + "\n\n",
        "".join(json.dumps(row, indent=2) + "\n" for row in rows),
        "".join(json.dumps(row) + "\n" * (row["id"] % 2) for row in rows),
        pd.DataFrame(rows).to_json(orient="records"),
    ]
    for reply in tables(*(file(text, "json") for text in layouts)):
        assert columns_in(reply) == {
            "id": list(range(len(rows))),
            "text": [row["text"].encode() for row in rows],
        }
    cases = {
        "cut short": [layouts[0][:-1], layouts[0][:-9], layouts[2][:-9]],
        "more follows": ['[{"a": 1}] [{"a": 2}]'],
        "no JSON object": ['[{"a": 1}, 2]', "1\n2\n"],
        "orient": [pd.DataFrame(rows[:3]).to_json()],
        'line 2: "a" holds a list': ['{"a": 1}\n{"a": [1]}'],
    }
    check_errors(tables, [(part, file(t, "json")) for part, texts in cases.items() for t in texts])


def test_plain_text_has_a_line_to_a_row(tables, file):
    prose = ["Chapter One", "", "It was late, and dark.", '"Go," she said, "now."', "été", " x "]
    words = ["apple", "pear", "plum"]
    for lines in [prose, words, ["Well, yes.", "No, never.", "Oh, dear."]]:
        texts = ["\n".join(lines), "\ufeff" + "\r\n".join(lines) + "\r\n"]
        requests = [file(text, "txt") for text in texts] + [file(texts[0], "csv", lines=True)]
        for reply in tables(*requests):
            assert columns_in(reply) == {"text": [line.encode() for line in lines]}
    table, named, numbers = tables(
        file("name\tage\nann\t3\n", "txt"),
        file("name\nann\n", "txt", columns=["name"]),
        file("x\n1\n2\n", "txt"),
    )
    assert columns_in(table) == {"name": [b"ann"], "age": [3]}
    assert columns_in(named) == {"name": [b"ann"]}
    assert columns_in(numbers) == {"x": [1, 2]}


def test_numbers_that_spaces_align(tables, file):
    text = "  0.25  18.00   2\n 10.50\t 0.00  14  \n"
    expected = {"a": [0.25, 10.5], "b": [18, 0], "c": [2, 14]}
    for reply in tables(
        file(text, "data", names=list("abc")),
        file(text, "data", names=list("abc"), delimiter=" "),
        file("   a   b   c\n" + text, "txt"),
    ):
        assert columns_in(reply) == expected
    cars, gaps = tables(
        file(
            '18.0  8  307.0  3\t"a car"\n15.0  8  ?  4\t"b"\n', names=list("mcdon"), nulls={"d": 0}
        ),
        file("a b c\n1  3\n4 5 6\n", delimiter=" ", nulls={"b": 0}),
    )
    assert (columns_in(cars)["d"], columns_in(cars)["n"]) == ([307, 0], [b"a car", b"b"])
    assert columns_in(gaps)["b"] == [0, 5]


def test_marks_codes_and_formatted_numbers(tables, file):
    nulls = {"nulls": {"x": 0}}
    marked = [
        file(f"x,y\n130,a\n{mark},b\n95,c\n", **nulls) for mark in ["?", "None", "<NA>", "\\N"]
    ]
    marked += [file("x,y\n130,a\n-999,b\n95,c\n", missing=["-999"], **nulls)]
    for reply in tables(*marked):
        assert columns_in(reply)["x"] == [130, 0, 95]
    tickets = (
        "ticket,day,version,kind\nB/7 1204,04.03.2021,1.2.3,None\n220451,15.04.2021,1.10.0,None\n"
    )
    shares = 'share,people,price\n45%,"1,234",-$5\n2.5 %,"22,500,000",$7\n'
    codes, formatted, german, used = tables(
        file(tickets + "310077,16.04.2021,2.0,None\n"),
        file(shares, thousands=",", units=["%", "$"]),
        file("x;y\n1.234,5;1\n7;2\n", thousands=".", decimal_point=","),
        file("x\n1\nB7\n3\n", dtypes={"x": torch.int32}),
    )
    assert [values[1] for values in columns_in(codes).values()] == [
        b"220451",
        b"15.04.2021",
        b"1.10.0",
        b"None",
    ]
    assert columns_in(formatted) == {
        "share": [45, 2.5],
        "people": [1234, 22_500_000],
        "price": [-5, 7],
    }
    assert columns_in(german)["x"] == [1234.5, 7]
    assert (
        columns_in(used) == {"x": [1, 3]}
        and 'line 3: the column "x" has "B7"' in used["skipped"][0]
    )
    cases = [
        ("`units`", file(shares, columns=["share"])),
        ("`thousands`", file(shares, columns=["people"])),
        ('"1,5" is not', file('x,y\n"1,5",1\n2,2\n', thousands=",")),
        ("`missing`", file("x,y\n1,1\n-,2\n-,3\n4,4\n")),
    ]
    check_errors(tables, cases)


def test_one_bad_line_is_one_bad_example(tables, file):
    rows = [b"%d,word" % i for i in range(5)]
    lines = [b'{"n": %d, "w": "word"}' % i for i in range(5)]
    bad_rows = [b"9", b"9,word,more", b"9,caf\xe9", b"oops,word"]
    bad_lines = [
        b'{"n": 9, "w": "wo',
        b"[9]",
        b'{"n": 9, "w": "caf\xe9"}',
        b'{"n": "oops", "w": ""}',
    ]
    bad_lines += [
        b'{"n": 9, "new": [1], "w": "\\ud83d"}',
        b'{"n": 9 "w": ""}',
        b'{"n": 9, "w": nope}',
    ]
    requests = [file(b"\n".join([b"n,w", *rows[:2], bad, *rows[2:]])) for bad in bad_rows]
    requests += [file(b"\n".join([*lines[:3], bad, *lines[3:]]), "jsonl") for bad in bad_lines]
    for request, reply in zip(requests, tables(*requests), strict=True):
        assert columns_in(reply) == {"n": list(range(5)), "w": [b"word"] * 5}, request
        [message] = reply["skipped"]
        assert "line 4" in message
    latin = file(b"\n".join([b"n,w", *rows, b"8,\xe9t\xe9", b"9,caf\xe9"]))
    check_errors(tables, [("line 7 is not UTF-8", latin)])


def test_unwanted_columns_refuse_nothing(tables, file):
    others = [
        lambda i: json.dumps([[0, 3, "PLACE"]]),
        lambda i: json.dumps("so good \ud83d"),
        lambda i: json.dumps(i if i % 2 else [str(i)]),
        lambda i: json.dumps({f"word{i}": 1}),
        lambda i: "[" * 100_000 + "]" * 100_000 if i == 7 else "null",
    ]
    texts = [
        "".join(f'{{"other": {other(i)}, "label": {i}, "k{i}": 0}}\n' for i in range(8000)).encode()
        for other in others
    ]
    texts.append(b"".join(b'{"\xe9": "caf\xe9", "label": %d}\n' % i for i in range(8000)))
    requests = [file(text, "jsonl", columns=["label"]) for text in texts]
    latin = b"label,caf\xe9\n" + b"".join(b"%d,\xe9\n" % i for i in range(8000))
    for reply in tables(*requests, file(latin, columns=["label"])):
        assert (columns_in(reply), reply["skipped"]) == ({"label": list(range(8000))}, [])
    wanted = {"columns": ["other"]}
    cases = [
        ('"other" has too many', requests[3] | wanted),
        ("nested more than", requests[4] | wanted),
    ]
    check_errors(tables, cases)
    [as_text] = tables(requests[3] | wanted | {"text": ["other"]})
    assert json.loads(columns_in(as_text)["other"][5]) == {"word5": 1}


def test_decimals_take_a_dtype(tables, file):
    values = [decimal.Decimal(text) for text in ["1.25", "-0.07", "3.00"]]
    rows = [{"short": v, "long": v + 10**20, "whole": decimal.Decimal(2**60 + 1)} for v in values]
    types = {
        "short": pa.decimal128(3, 2),
        "long": pa.decimal256(50, 2),
        "whole": pa.decimal128(38, 0),
    }
    dtypes = dict.fromkeys(types, torch.float64) | {"whole": torch.int64}
    requests = written_every_way(rows, file, pa.schema(types), dtypes=dtypes)
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pylist(rows, pa.schema(types)), sink, store_decimal_as_integer=True
    )
    requests.append(file(sink.getvalue().to_pybytes(), "parquet", dtypes=dtypes))
    for reply in tables(*requests):
        assert columns_in(reply) == {
            "short": [1.25, -0.07, 3],
            "long": [float(row["long"]) for row in rows],
            "whole": [2**60 + 1] * 3,
        }
    [whole] = tables(requests[0] | {"columns": ["short"], "dtypes": {"short": torch.int32}})
    assert columns_in(whole) == {"short": [3]} and len(whole["skipped"]) == 2


def test_other_encodings_of_parquet(tables, tmp_path):
    moments = [datetime.datetime(2020, 1, 1 + i % 28) for i in range(5000)]
    table = pa.table(
        {
            "n": range(5000),
            "x": np.arange(5000, dtype=np.float32),
            "a": [None if i % 9 == 0 else f"word {i}" for i in range(5000)],
            "b": [[f"w{i}"] * (i % 3) for i in range(5000)],
            "day": pa.array([moment.date() for moment in moments], pa.date64()),
            "at": pa.array(moments, pa.timestamp("ns")),
            "map": pa.array([[("k", i)] for i in range(5000)], pa.map_(pa.string(), pa.int16())),
        }
    )
    encodings = {"n": "DELTA_BINARY_PACKED", "x": "BYTE_STREAM_SPLIT", "a": "DELTA_BYTE_ARRAY"}
    encodings["b.list.element"] = "DELTA_LENGTH_BYTE_ARRAY"
    path = tmp_path / "t.parquet"
    settings = {"use_dictionary": False, "use_deprecated_int96_timestamps": True}
    pq.write_table(table, path, column_encoding=encodings, data_page_size=999, **settings)
    theirs = pq.ParquetFile(path).read()
    columns = columns_in(tables({"files": [str(path)], "nulls": {"a": ""}})[0])
    assert (
        columns["n"]
        == columns["x"]
        == [row[0] for row in columns["map.value"]]
        == list(range(5000))
    )
    assert columns["a"] == [(text or "").encode() for text in theirs["a"].to_pylist()]
    assert columns["b"] == theirs["b"].to_pylist()
    for name in ["day", "at"]:
        [times] = theirs[name].chunks
        assert columns[name] == times.view(f"int{times.type.bit_width}").to_pylist()


def test_streams_with_changing_dictionaries(tables, file):
    requests, expected = [], []
    for grows in [False, True]:
        sink = pa.BufferOutputStream()
        schema = pa.schema(
            {"fixed": pa.dictionary("int8", "string"), "kind": pa.dictionary("int32", "string")}
        )
        options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=grows, use_legacy_format=grows)
        with pa.ipc.new_stream(sink, schema, options=options) as out:
            for i in range(40):
                names = [f"k{j}" for j in range(0 if grows else i, i + 2)]
                kinds = pa.DictionaryArray.from_arrays(
                    pa.array([len(names) - 1, 0], "int32"), names
                )
                fixed = pa.DictionaryArray.from_arrays(pa.array([1, 0], "int8"), ["a", "b"])
                out.write_batch(pa.record_batch([fixed, kinds], schema=schema))
        data = sink.getvalue().to_pybytes()
        requests.append(file(data, "stream"))
        theirs = pa.ipc.open_stream(data).read_all().to_pydict()
        expected.append({name: [v.encode() for v in values] for name, values in theirs.items()})
    assert list(map(columns_in, tables(*requests))) == expected


def bucket(value, count):
    return xxhash.xxh3_64_intdigest(str(value).encode()) % count


def test_categories_are_hashed_or_numbered(tables, file):
    draw = random.Random(1)
    rows = [
        {
            "city": draw.choice(["007", "NA", "b", "é"]) if i < 2900 else "a",
            "user": draw.randrange(-5, 300),
            "tags": draw.sample(["x", "y", "z"], draw.randrange(3)),
        }
        for i in range(3000)
    ]
    cities, users = (sorted({row[name] for row in rows}) for name in ["city", "user"])
    pair = {"stack": [("ids", ["city", "user"])]}
    for request in written_every_way(rows, file):
        request |= pair | {"columns": ["tags"]}
        hashed, found, small, given = tables(
            request | {"hash": {"ids": 1000, "tags": 7}, "ragged": ["tags"]},
            request | {"classes": {"ids": [], "tags": []}, "classes_of": "User"},
            request | {"classes": {"ids": [], "tags": []}, "block_bytes": 50_000},
            request
            | {
                "classes": {"city": ["b"], "user": ["7"], "tags": ["z"]},
                "unknown": {"ids": 1, "tags": 9},
            },
        )
        assert columns_in(hashed) == {
            "tags": [np.int64([bucket(tag, 7) for tag in row["tags"]]).tobytes() for row in rows],
            "ids": [[bucket(row["city"], 1000), bucket(row["user"], 1000)] for row in rows],
        }
        assert (
            columns_in(found)
            == columns_in(small)
            == {
                "tags": [["xyz".index(tag) for tag in row["tags"]] for row in rows],
                "ids": [[cities.index(row["city"]), users.index(row["user"])] for row in rows],
            }
        )
        assert found["classes"] == list(map(str, users))
        assert found["batches"][0]["tags"].min() == -100
        assert columns_in(given) == {
            "tags": [[0 if tag == "z" else 9 for tag in row["tags"]] for row in rows],
            "ids": [[row["city"] != "b", row["user"] != 7] for row in rows],
        }
    [as_written] = tables(file("city,user\n007,1\nNA,\n", hash={"ids": 1000}, **pair))
    assert columns_in(as_written)["ids"] == [
        [bucket(v, 1000) for v in row] for row in [["007", 1], ["NA", ""]]
    ]


def test_a_second_start_is_the_same_and_notices_a_change(tables, file):
    def text(last):
        rows = (f'{i},k{i % 7},"two\nlines {"x" * 60}"\n' for i in range(70_000))
        return "n,kind,note\n" + "".join(rows) + f'{last},a,5" long\n'

    request = file(text("123"), classes={"kind": []}, classes_of="kind")
    first, second = tables(request, request)
    assert columns_in(first) == columns_in(second)
    assert columns_in(first)["kind"] == [1 + i % 7 for i in range(70_000)] + [0]
    assert first["classes"] == second["classes"] == ["a", *(f"k{i}" for i in range(7))]
    with open(request["files"][0], "w") as out:
        out.write(text("1.5"))
    changed = columns_in(tables(request)[0])
    assert changed["n"][-2:] == [69_999, 1.5] and changed["kind"] == columns_in(first)["kind"]
