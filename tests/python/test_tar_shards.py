"""tar_shards, by WebDataset's rules."""

import bz2
import gzip
import lzma
import os
from pathlib import Path

import pyarrow as pa
import torch
from tables import check_errors, columns_in, tar_of


def pairs(numbers):
    return {
        f"{i}.{field}": b"%d" % i * times
        for i in numbers
        for field, times in [("bin", 40), ("cls", 1)]
    }


def test_keys_and_members(tables, folder):
    members = [
        ("a.b/1.TXT", b"one"),
        ("a.b/2.txt", b"two"),
        ("a.b/1.seg.png", b"mask"),
        ("README", b""),
        ("__meta__/3.txt", b""),
        ("a.b/._2.txt", b""),
        ("a.b/.checkpoints/2.txt", b""),
        ("a.b/2.seg.png", "a.b/1.seg.png"),
        ("a.b/1.txt", b"again"),
        ("a.b/1.seg.png", b""),
        ("4.text", b"other"),
        ("4.seg.png", b"4"),
        ("5.json", b"{}"),
    ]
    root = folder({"1.tar": tar_of(members), "empty.tar": tar_of({})})
    [reply] = tables(
        {"shards": [f"{root}/empty.tar::{root}/1.tar"], "members": ["txt;text", "seg.png"]}
    )
    assert columns_in(reply) == {
        "txt": [b"one", b"two", b"again", b"other"],
        "seg.png": [b"mask", b"mask", b"", b"4"],
    }
    assert reply["skipped"] == [f'{root}/1.tar: the example of "5.json" has no member "txt;text"']


def test_compressed_and_joined_shards_in_any_order(tables, folder):
    packers = [
        bytes,
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: pa.compress(data, "zstd", asbytes=True),
        lambda data: pa.compress(data, "lz4", asbytes=True),
    ]
    root = folder(
        {
            f"{i:03}.tar": b"".join(
                pack(tar_of(pairs(range(20 * i + half, 20 * i + half + 10)))) for half in (0, 10)
            )
            for i, pack in enumerate(packers * 2)
        }
    )
    request = {
        "shards": [root + "/{000..011}.tar"],
        "members": ["bin", "cls"],
        "numbers": ["cls"],
        "batch_size": 8,
    }
    in_order, streamed = tables(request, request | {"streamed": True, "block_bytes": 12_000})
    assert in_order["progress"] == list(range(1, 13))
    assert columns_in(in_order)["cls"] == list(range(240)) == sorted(columns_in(streamed)["cls"])
    for columns in map(columns_in, (in_order, streamed)):
        assert columns["bin"] == [b"%d" % n * 40 for n in columns["cls"]]


def test_a_bad_shard_says_what_is_wrong(tables, folder):
    whole = tar_of(pairs(range(9)))
    stored = gzip.compress(whole, 0)
    cases = {
        "no bytes": b"",
        "not a tar": b"<html>" * 200,
        "cut short or damaged": whole[:530],
        "end marker is missing": whole[:2048],
        "incorrect data check": stored.replace(b"7" * 40, b"8" * 40),
        "unexpected end": stored[:-4],
        "cut short": pa.compress(tar_of({"0.bin": os.urandom(400_000)}), "zstd", asbytes=True)[:-9],
        'no example of the shards has a member "bin"': tar_of({"0.jpg": b""}),
    }
    root = folder({f"{i}.tar": data for i, data in enumerate(cases.values())})
    check_errors(
        tables,
        [
            (part, {"shards": [f"{root}/{i}.tar"], "members": ["bin"]})
            for i, part in enumerate(cases)
        ],
    )


def test_a_shard_that_changes_is_an_error(tables, folder):
    for pack in [bytes, gzip.compress]:
        root = folder({"old": pack(tar_of(pairs([1, 2]))), "new": pack(tar_of(pairs([2, 1])))})
        change = {"replaced": f"{root}/old", "replacement": f"{root}/new", "warm": True}
        [reply] = tables({"shards": [f"{root}/old"], "members": ["cls"]} | change)
        assert reply["kind"] == "changed" and f"{root}/old" in reply["error"]


def test_a_stored_index_spares_the_shards_that_have_not_changed(tables, folder):
    root = Path(
        folder({"1.tar": tar_of(pairs([1])), "2.tar": tar_of(pairs([2]), "w:gz"), "notes": b"mine"})
    )
    request = {
        "shards": [f"{root}/{{1,2}}.tar"],
        "members": ["cls"],
        "numbers": ["cls"],
        "index": f"{root}/index.pt",
    }
    assert columns_in(tables(request)[0]) == {"cls": [1, 2]}

    first = root / "1.tar"
    before = first.stat()
    first.write_bytes(b"?" * before.st_size)  # Only its size and time are as they were.
    os.utime(first, ns=(before.st_atime_ns, before.st_mtime_ns))
    (root / "2.tar").write_bytes(tar_of(pairs([3, 4])))
    for _ in range(2):
        [reply] = tables(request)
        assert (columns_in(reply), reply["progress"]) == ({"cls": [1, 3, 4]}, [2])

    index = torch.load(root / "index.pt")
    torch.save(index | {"version": 2}, root / "newer.pt")
    index["shards"]["1.tar"]["members"][0, 3] = 10**6
    torch.save(index, root / "damaged.pt")
    torch.save({}, root / "other.pt")
    cases = {
        "version 2": "newer.pt",
        "is damaged": "damaged.pt",
        "not an index": "other.pt",
        "notes: ": "notes",
    }
    check_errors(
        tables, [(part, request | {"index": f"{root}/{name}"}) for part, name in cases.items()]
    )
    assert (root / "notes").read_bytes() == b"mine"
