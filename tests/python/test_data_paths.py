"""Patterns and folders for every reader, `hodcart inspect` on data, and a cache's files."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import check_errors, columns_in, tar_of


def write_ids(path, ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = [f"row {i}" for i in ids]
    pq.write_table(pa.table({"id": ids, "text": texts, "tokens": [[i] * i for i in ids]}), path)


@pytest.fixture
def corpus(tmp_path):
    """Three tables, among the files that lie beside published data."""
    root = tmp_path / "corpus"
    write_ids(root / "b/part-10.parquet", [4, 5])
    write_ids(root / "b/part-9.parquet", [6])
    write_ids(root / "a.parquet", [1, 2, 3])
    write_ids(root / ".cache/old.parquet", [99])
    (root / "README.md").write_text("About this data.")
    (root / "_SUCCESS").write_text("")
    return root


def write_megatron(prefix, documents):
    lengths = np.array([len(document) for document in documents], np.int32)
    starts = 2 * (np.cumsum(lengths, dtype=np.int64) - lengths)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1)
    firsts = np.arange(len(lengths) + 1, dtype=np.int64)
    prefix.with_suffix(".idx").write_bytes(b"".join([header, lengths, starts, firsts]))
    prefix.with_suffix(".bin").write_bytes(np.concatenate(documents).astype(np.uint16))


def test_tables_from_patterns_and_folders(corpus, tables):
    cases = {
        "": [1, 2, 3, 4, 5, 6],
        "**/*.parquet": [1, 2, 3, 4, 5, 6],
        "*/part-?.parquet": [6],
        "b/part-{9..10}.parquet": [6, 4, 5],
    }
    replies = tables(*({"files": [f"{corpus}/{pattern}"]} for pattern in cases))
    assert [columns_in(reply)["id"] for reply in replies] == list(cases.values())

    write_ids(corpus / "train/0.parquet", [7])
    write_ids(corpus / "test/0.parquet", [8])
    check_errors(
        tables,
        [("*.csv", {"files": [f"{corpus}/*.csv"]}), ("train", {"files": [str(corpus)]})],
    )


def test_shards_from_patterns_and_folders(tmp_path, tables):
    (tmp_path / "shards").mkdir()
    for shard in range(3):
        (tmp_path / f"shards/{shard}.tar").write_bytes(tar_of({f"{shard}.txt": b"%d" % shard}))
        (tmp_path / f"shards/{shard}_stats.json").write_text("{}")
    for reply in tables(
        *({"shards": [f"{tmp_path}/shards/{end}"], "members": ["txt"]} for end in ("", "*.tar"))
    ):
        assert columns_in(reply)["txt"] == [b"0", b"1", b"2"]


def test_inspect_shows_a_table(corpus, command):
    text = command("inspect", corpus, "--rows", "2").stdout
    for part in ["6 examples in 3 files", "tokens: int64 [-1], padded", '"row 2"', "[2, 2]"]:
        assert part in text
    assert "row 3" not in text
    summary = json.loads(command("inspect", f"{corpus}/b/*", "--json").stdout)
    assert (summary["format"], summary["files"], summary["examples"]) == ("table", 2, 3)
    assert [field["name"] for field in summary["fields"]] == ["id", "text", "tokens"]
    assert "*.csv" in command("inspect", f"{corpus}/*.csv", status=1).stderr


def test_inspect_keeps_text_as_text(tmp_path, command):
    pq.write_table(pa.table({"a\x1b[2J": ["\x1b]0;title\x07", "é" * 99]}), tmp_path / "t.parquet")
    text = command("inspect", tmp_path / "t.parquet").stdout
    assert "\x1b" not in text
    assert "é" * 30 + '..."' in text


def test_inspect_shows_shards_tokens_and_files(tmp_path, command):
    for name in ("shards", "tokens", "photos"):
        (tmp_path / name).mkdir()
    (tmp_path / "shards/0.tar").write_bytes(tar_of({"0.txt": b"a cat", "0.jpg": b"\xff\xd8\0"}))
    write_megatron(tmp_path / "tokens/a", [[1, 2, 3], [4]])
    write_megatron(tmp_path / "tokens/b", [[5, 6]])
    (tmp_path / "photos/cat.jpg").write_bytes(b"\xff\xd8\0")
    for path, parts in {
        "shards": ["(tar shards): 1 example", 'txt: "a cat"', "jpg: <3 B>"],
        "shards/0.tar": ["(tar shards): 1 example"],
        "tokens": ["(tokens): 3 examples", "[1, 2, 3]", "[5, 6]"],
        "tokens/*": ["(tokens): 3 examples"],
        "tokens/b.idx": ["(tokens): 1 example"],
        "tokens/b": ["(tokens): 1 example"],
        "photos": ["(files): 1 example", "bytes: <3 B>"],
    }.items():
        text = command("inspect", tmp_path / path).stdout
        assert all(part in text for part in parts), text


def test_numpy_opens_what_cached_stored(corpus, tmp_path, tables):
    (reply,) = tables({"files": [str(corpus)], "cached": str(tmp_path / "cache")})
    assert columns_in(reply)["tokens"] == [[i] * i for i in range(1, 7)]

    def stored(name):
        return np.concatenate([np.load(p) for p in sorted(tmp_path.glob(f"cache/*/*/{name}.npy"))])

    assert stored("id").tolist() == [1, 2, 3, 4, 5, 6]
    assert stored("@index").tolist() == list(range(6))
    assert stored("tokens").tolist() == [i for i in range(1, 7) for _ in range(i)]
    assert stored("tokens@extents")[:, 1].tolist() == [1, 2, 3, 4, 5, 6]
    assert stored("text").tobytes() == b"".join(b"row %d" % i for i in range(1, 7))
