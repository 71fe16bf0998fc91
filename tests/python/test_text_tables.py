"""CSV and JSON Lines as people save them."""

import csv
import io
import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from tables import check_errors, columns_in

ROWS = [
    ["id", "unit price", "name", "sold"],
    [1, 2.5, "a, b", True],
    [2, -1e-7, 'say "ü"\nagain', False],
    [3, 4, "", True],
]
CLEAN = {
    "id": [1, 2, 3],
    "unit price": [2.5, -1e-7, 4],
    "name": [b"a, b", 'say "ü"\nagain'.encode(), b""],
    "sold": [True, False, True],
}


def csv_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def test_everyday_csv_gives_the_clean_result(tables, file):
    header, *body = ROWS
    tables_of_rows = [
        ROWS,
        [["Sales of May"], [], *ROWS],
        [["Sales; of May", "", "", ""], ["", "", "", ""], ["Exported", "2020", "", ""], *ROWS],
        [[], header, body[0], [], ["", "", "", ""], [" "], *body[1:], ["", ""], []],
        [[*row, ""] for row in ROWS],
        [[" id", "unit price ", "name", "sold"], *([f" {row[0]} ", *row[1:]] for row in body)],
    ]
    requests = [
        file(mark + csv_of(rows, delimiter=delimiter, lineterminator=end))
        for rows in tables_of_rows
        for delimiter in ",;\t|"
        for mark, end in [("", "\n"), ("\ufeff", "\r\n")]
    ]
    requests += [
        file(csv_of(ROWS)[:-1]),
        file(csv_of(ROWS, quoting=csv.QUOTE_ALL)),
        file(csv_of(body), names=header),
    ]
    requests += [file("sep=;\r" + csv_of(ROWS, delimiter=";", lineterminator="\r"))]
    requests += [file(csv_of([["ID", "Unit_Price", "NAME", "Sold"], *body]), columns=header)]
    requests += [file(csv_of(ROWS, delimiter=";").replace("2.5", "2,5"), decimal_point=",")]
    requests += [request | {"columns": header} for request in requests]
    for number, reply in enumerate(tables(*requests)):
        assert (columns_in(reply), reply["skipped"]) == (CLEAN, []), number


def test_ambiguous_csv_names_the_line_the_cause_and_the_option(tables, file):
    cases = {
        'line 3: the column "x" holds numbers, but "1,5" is not': "x;y\n1;2\n1,5;3\n",
        "if that is a decimal comma, set decimal_point": "x;y\n1,5;3\n",
        'line 6: the column "x" holds numbers, and also "-"': 'x,y\n1,"a\nb"\n\n,\n-,c\n-,d\n',
        "or list the column in `text`": "x\n1\n(2)\n",
        '"$5" is not': "x,y\n$5,1\n$6,2\n",
        '"1,234.5" is not': 'x,y\n"1,234.5",1\n',
        '"99999999999999999999" is not': "x\n1\n99999999999999999999\n",
        "line 1 should name the columns, but has the number": "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "line 3 has 1 cells, but the header has 2": "x,y\n1,2\n3\n5,6,7\n",
        "line 3 opens a quote": 'x,y\n1,a\n2,"b\n3,c\n',
        "set `delimiter`": "a,b;c\nd,e;f\n",
        "line 2 is not UTF-8": b"x,y\n1,caf\xe9\n",
        "UTF-16": "x,y\n1,2\n".encode("utf-16"),
        'both "x" and "x"': "x,x\n1,2\n",
        "it is empty": "",
    }
    check_errors(tables, [(part, file(text)) for part, text in cases.items()])
    settled = tables(
        file("x,y\n007,1\noops,2\n", text=["X"]),
        file('x, y, z\n1, a, "2"\n3, "b", 4\n'),
        file("0,1\n5,6\n", header_line=1),
        file("a,b;c\nd,e;f\n", delimiter=";"),
        file("x,y\n$5,1\n", columns=["y"]),
        file(",x\n0,NA\n1,2\n", nulls={"x": -1}),
    )
    assert list(map(columns_in, settled)) == [
        {"x": [b"007", b"oops"], "y": [1, 2]},
        {"x": [1, 3], "y": [b"a", b"b"], "z": [2, 4]},
        {"0": [5], "1": [6]},
        {"a,b": [b"d,e"], "c": [b"f"]},
        {"y": [1]},
        {"column 1": [0, 1], "x": [-1, 2]},
    ]


def test_a_long_file_has_one_type_for_a_column_and_knows_its_lines(tables, file):
    count, padding = 9000, "x" * 300
    rows = [
        {"id": i, "x": 0.5 if i == count - 1 else None if i == 8000 else i, "note": padding + "\n"}
        for i in range(count)
    ]
    as_csv = file(csv_of([rows[0].keys(), *(row.values() for row in rows)], lineterminator="\r\n"))
    as_json = file("\n\n".join(map(json.dumps, rows)), "jsonl")
    for reply, line in zip(tables(as_csv, as_json), [16002, 16001], strict=True):
        assert columns_in(reply)["x"] == [row["x"] for row in rows if row["x"] is not None]
        assert f'line {line}: the column "x" is null' in reply["skipped"][0]
    [joined] = tables(
        {
            "files": [file(text)["files"][0] for text in ["x,y\n1,\n", "Y,X\n2,0.5\n", "x,y\n"]],
            "nulls": {"y": 0},
        }
    )
    assert columns_in(joined) == {"x": [1, 0.5], "y": [0, 2]}


def test_everyday_json_lines_give_the_clean_result(tables, file):
    rows = [
        {"n": 1, "day": "2020-01-01", "ids": [], "at": {"x": 1}},
        {"at": {"x": 2.5}, "ids": [4, 5], "day": "2020-01-02", "n": 2},
    ]
    lines = list(map(json.dumps, rows))
    messy = [json.dumps(row | {"meta": meta}) for row, meta in zip(rows, [1, "a"], strict=True)]
    replies = tables(
        file("\n".join(lines), "jsonl"),
        file("\ufeff" + "\r\n\r\n".join(lines) + "\r\n \r\n", "json"),
        file("\n".join(lines) + "\n", "txt"),
        file("\n".join(messy).replace('"n"', '"N"'), "jsonl", columns=["n", "day", "ids", "at.x"]),
    )
    days = [b"2020-01-01", b"2020-01-02"]
    for reply in replies:
        assert columns_in(reply) == {
            "n": [1, 2],
            "day": days,
            "ids": [[], [4, 5]],
            "at.x": [1, 2.5],
        }
    [mixed] = tables(file("\n".join(messy), "jsonl"))
    assert columns_in(mixed)["meta"] == [b"1", b"a"]


def test_no_header_or_row_is_taken_for_a_title(tables, file):
    spilled = "kind,text,,,\nham,on my way,,,\nham,ok,,,\nspam,claim it,now,or,never\nham,bye,,,\n"
    read = tables(
        file(spilled + "spam,call us,today,or,later\n"),
        file("path,label\na.jpg,cat,\nb.jpg,dog,\nc.jpg,cat,\n"),
        file("My pets\n\npath,label\na.jpg,cat\nb.jpg,dog\n"),
        file("# by hand\npath,label\na.jpg,cat\nb.jpg,dog\n"),
        file("height\tweight\nr1\t1.6\t55\n", header_line=1, names=["row", "height", "weight"]),
    )
    assert columns_in(read[0])["kind"] == [b"ham", b"ham", b"spam", b"ham", b"spam"]
    assert columns_in(read[1]) == {
        "path": [b"a.jpg", b"b.jpg", b"c.jpg"],
        "label": [b"cat", b"dog", b"cat"],
    }
    assert columns_in(read[2])["label"] == columns_in(read[3])["label"] == [b"cat", b"dog"]
    assert columns_in(read[4]) == {"row": [b"r1"], "height": [1.6], "weight": [55]}
    cases = [
        ("line 2 has 3 cells, but the header has 2", "kind\thue\nr1\tcat\tred\nr2\tdog\tblue\n"),
        ("give all the `names`", "height\tweight\nr1\t1.6\t55\nr2\t1.8\t80\nr3\t1.7\t70\n"),
        ("line 3 has 3 cells", "file,tags\na,dog\nc,cat,cow\nd,cat,cow\ne,dog,cow\n"),
        ("may be a title or the header", "My pets,\npath,label\na.jpg,cat\nb.jpg,dog\n"),
        ("may be a title or the header", "text\nhello, you\nso, long\nwell, then\n"),
        ('"ham", which also stands below it', "ham\tGo until\nspam\tFree entry\nham\tOk\n"),
        ("reads like a value", "It was a dark and stormy night\nNobody came\n"),
        ("like the cells below it", "a.jpg,cat\nb.jpg,dog\n"),
        ("like the cells below it", "img001,cat\nimg002,dog\n"),
        ("may be a missing number", "ann,NA\nbob,3\ncy,4\n"),
    ]
    check_errors(tables, [(part, file(text)) for part, text in cases])


def test_a_stray_quote_changes_no_row(tables, file):
    plain = {
        "has text after a closing quote": ['"Jaws" is a classic', "dull"],
        "text follows its end on line 4": ['"so it begins', "the middle", 'and ends" here'],
        "lines that would each be a whole row": ['"so it begins', "the middle", 'it is 5"'],
        "has a quote as plain text": ['"Hi"', 'it is 5" long'],
        "never closed": ['"so it begins', "the middle"],
    }
    for part, texts in plain.items():
        text = "label\ttext\n" + "".join(f"1\t{line}\n" for line in texts)
        refused, read = tables(file(text, "tsv"), file(text, "tsv", quote="\0"))
        assert part in refused["error"] and r"quote = '\0'" in refused["error"]
        assert columns_in(read)["text"] == [line.encode() for line in texts]

    texts = ['he said "hi" to me', "C:\\dir, too", '5"']
    rows = [["id", "text"], *enumerate(texts)]
    for quoting in [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE]:
        text = csv_of(rows, escapechar="\\", doublequote=False, quoting=quoting)
        refused, read = tables(file(text), file(text, escape="\\"))
        assert r"escape = '\\'" in refused["error"]
        assert columns_in(read)["text"] == [line.encode() for line in texts]


def test_cells_keep_their_spaces_and_rows_their_nulls(tables, file):
    nulls = {"nulls": {"y": -1}}
    code, quoted, kept, passed_over = tables(
        file('0,"  if x:"\n1,"    return 1"\n', names=["y", "code"]),
        file(csv_of([["y"], [1], [None], [3]]), **nulls),
        file("y\n1\n\n3\n", keep_empty_rows=True, **nulls),
        file("y,z\n1,a\n,\n3,b\n", keep_empty_rows=False, **nulls),
    )
    assert columns_in(code)["code"] == [b"  if x:", b"    return 1"]
    assert columns_in(quoted) == columns_in(kept) == {"y": [1, -1, 3]}
    assert columns_in(passed_over)["y"] == [1, 3]
    ambiguous = [file("y\n1\n\n3\n"), file("y,z\n1,a\n,\n", **nulls), file("y,z\n,1\n,\n2,\n")]
    check_errors(tables, [("line 3 is empty", request) for request in ambiguous])


def test_spaces_after_delimiters_may_be_absent_before_quotes(tables, file):
    spaced, quoted = tables(file('y, a\n1, tea\n2," b, c"\n'), file('"y","a"\n1, tea\n2,"b"\n'))
    assert columns_in(spaced)["a"] == [b"tea", b" b, c"]
    assert columns_in(quoted)["a"] == [b" tea", b"b"]


def test_a_name_matches_no_other_column(tables, file):
    pairs = [("t-1", "t1"), ("t-1", "t_1"), ("x1_1", "x11"), ("_id", "id"), ("cd4-", "cd4")]
    cases = [(a, b) for pair in pairs for a, b in [pair, pair[::-1]]]
    check_errors(
        tables, [(f'no column "{a}"', file(f"{b},y\n1,2\n", columns=[a])) for a, b in cases]
    )


def test_long_whole_numbers_are_exact_or_refused(tables, file):
    hashes = [17000000000000000001, 17000000000000000002, 9007199254740993]

    def both(numbers, **options):
        lines = [json.dumps({"é": {"id": n}, "note": '"id": 0.5\\'}) for n in numbers]
        return [
            file("\n".join(lines), "jsonl", columns=["é.id"], **options),
            file(csv_of([["é.id"], *([n] for n in numbers)]), **options),
        ]

    for reply in tables(*both(hashes)):
        assert columns_in(reply) == {"é.id": hashes}
    for numbers in [[*hashes, -1], [*hashes, 2**64], [hashes[2], 0.5]]:
        check_errors(tables, [("is not exact in that", request) for request in both(numbers)])
        for reply in tables(*both(numbers, text=["é.id"])):
            assert columns_in(reply) == {"é.id": [str(n).encode() for n in numbers]}
        for reply in tables(*both(numbers, dtypes={"é.id": torch.float64})):
            assert columns_in(reply) == {"é.id": list(map(float, numbers))}
    for long, fraction in zip(both(hashes[2:]), both([0.5]), strict=True):
        together = long | {"files": fraction["files"] + long["files"]}
        check_errors(tables, [("is not exact in that", together)])


def test_numbers_beyond_json_are_the_same_or_named_under_any_arrow(tables, file):
    row = {"y": {"z": 1}, "nan": float("nan"), "inf": [-float("inf")], "huge": -(2**70)}
    others, rounded, infinite = tables(
        file(json.dumps(row), "jsonl", columns=["y.z"]),
        file(json.dumps(row), "jsonl", columns=["huge"], dtypes={"huge": torch.float64}),
        file(json.dumps(row), "jsonl", columns=["inf"]),
    )
    assert columns_in(others) == {"y.z": [1]}
    assert columns_in(rounded) == {"huge": [-(2.0**70)]}
    if "error" in infinite:
        assert 'line 1: the column "inf" has -Infinity' in infinite["error"]
    else:
        assert columns_in(infinite) == {"inf": [row["inf"]]}


def test_nan_in_json_is_a_null_where_nulls_gives_a_value(tables, file):
    nan = float("nan")
    rows = [{"id": 2**53 + 1, "note": "NaN"}, {"id": nan, "note": nan}]
    [reply] = tables(file("\n".join(map(json.dumps, rows)), "jsonl", nulls={"id": 0, "note": ""}))
    assert columns_in(reply) == {"id": [2**53 + 1, 0], "note": [b"NaN", b""]}


def random_table(draw):
    """Text has a word in each column, since a column of digits is rightly read as numbers."""
    pieces = ["a", "word", "é", " ", " ", ",", ";", "\t", "|", '"', '"', "'", "\\", "\n", "#", "7"]
    makers = {
        "text": lambda: "".join(draw.choices(pieces, k=draw.randrange(6))),
        "whole": lambda: draw.randrange(-99, 10**6),
        "fraction": lambda: draw.choice([None, draw.random(), draw.random() * 1e-9]),
    }
    count, columns = draw.randint(1, 12), {}
    for name in draw.sample(["id", "label", "unit price", "Text", "x_1"], draw.randint(1, 4)):
        kind = draw.choice([*makers, "text"])
        columns[name] = [makers[kind]() for _ in range(count)]
        if kind == "text":
            columns[name] = [f"w{v}" if v.strip(" \t") else v for v in columns[name]]
            columns[name] = [draw.choice([v, v[::-1]]) for v in columns[name]]
            columns[name][draw.randrange(count)] = "plain"
    return columns


def written(columns, draw):
    delimiter, end = draw.choice(",,;\t|"), draw.choice(["\n", "\r\n"])
    quoting = draw.choice([csv.QUOTE_MINIMAL] * 2 + [csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    writer = draw.choice(["csv", "pandas", "pyarrow"])
    if writer == "csv":
        rows = [columns.keys(), *zip(*columns.values(), strict=True)]
        return csv_of(rows, delimiter=delimiter, lineterminator=end, quoting=quoting)
    if writer == "pandas":
        frame = pd.DataFrame(columns)
        return frame.to_csv(sep=delimiter, lineterminator=end, quoting=quoting, index=False)
    sink = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns), sink, pyarrow.csv.WriteOptions(delimiter=delimiter))
    return sink.getvalue()


def test_what_the_real_writers_write_reads_back_equal_or_is_refused(tables, file):
    draw = random.Random(23)
    originals = [random_table(draw) for _ in range(1500)]
    texts = [written(columns, draw) for columns in originals]
    requests = [
        file(text, nulls={name: -1 for name, values in columns.items() if None in values})
        for text, columns in zip(texts, originals, strict=True)
    ]
    refused = 0
    for columns, text, reply in zip(originals, texts, tables(*requests), strict=True):
        if "error" in reply:
            refused += 1
            continue
        expected = {
            name: [v.encode() if isinstance(v, str) else -1 if v is None else v for v in values]
            for name, values in columns.items()
        }
        assert (columns_in(reply), reply["skipped"]) == (expected, []), text
    assert refused < len(texts) / 10
