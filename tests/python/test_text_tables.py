"""CSV and JSON Lines as people save them."""

import csv
import io
import itertools
import json

import pytest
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


@pytest.fixture
def file(tmp_path):
    numbers = itertools.count()

    def write(text, /, extension="csv", **options):
        path = tmp_path / f"{next(numbers)}.{extension}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return {"files": [str(path)]} | options

    return write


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
        'line 6: the column "x" holds numbers, but "oops"': 'x,y\n1,"a\nb"\n\n,\noops,c\n3,d\n',
        "or list the column in `text`": "x\n1\noops\n",
        '"$5" is not': "x,y\n$5,1\n$6,2\n",
        '"1,234.5" is not': 'x,y\n"1,234.5",1\n',
        '"99999999999999999999" is not': "x\n1\n99999999999999999999\n",
        "line 1 should name the columns, but has the number": "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "line 4 has 3 cells, but the header has 2": "x,y\n1,2\n3,4\n5,6,7\n8,9\n",
        "line 3 opens a quote": 'x,y\n1,a\n2,"b\n3,c\n',
        "set `delimiter`": "a,b;c\nd,e;f\n",
        "line 2 is not UTF-8": b"x,y\n1,caf\xe9\n",
        "UTF-16": "x,y\n1,2\n".encode("utf-16"),
        'both "x" and "x"': "x,x\n1,2\n",
        "no line with the columns' names": "",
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
    cases = {
        'line 2: "meta" holds text, but a number before': "\n".join(messy),
        "line 3: ": "\n".join([*lines, lines[0][:-4]]),
        "one JSON list": json.dumps(rows),
    }
    check_errors(tables, [(part, file(text, "jsonl")) for part, text in cases.items()])
