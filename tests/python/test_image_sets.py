"""Folders and tar shards of pictures as datasets."""

import io
import os
import tarfile

import torchvision
from pictures import (
    KINDS,
    encoded,
    error,
    picture,
    reference,
)


def test_classes_and_order_are_torchvisions(ask, folder, tmp_path):
    data = encoded(picture(4, 4))
    names = [
        "b/10.jpg",
        "b/9.JPG",
        "b/Z.png",
        "b/x/1.jpg",
        "b/x/y/1.jpg",
        "b/x-1/1.webp",
        "B/ü.jpeg",
        "a b/1.jpg",
    ]
    root = folder(dict.fromkeys([*names, "b/notes.txt", "loose.jpg", "../elsewhere/1.jpg"], data))
    os.symlink(tmp_path / "elsewhere", f"{root}/linked")
    os.symlink(tmp_path / "elsewhere", f"{root}/b/linked")
    theirs = torchvision.datasets.ImageFolder(root)
    folder(dict.fromkeys([".ipynb_checkpoints/1.jpg", "b/._9.jpg", "b/.cache/1.jpg"], b""))
    os.symlink(root, f"{root}/b/x/up")
    [reply] = ask({"folder": root, "size": 2})
    assert reply["classes"] == theirs.classes
    assert list(zip(reply["paths"], reply["labels"].tolist(), strict=True)) == theirs.samples


def test_a_bad_folder_or_option_says_what_to_do(ask, folder):
    root = folder({"good/a/1.jpg": b"", "flat/1.jpg": b"", "bare/a/1.txt": b""})
    good = {"folder": f"{root}/good"}
    cases = {
        "no such folder": {"folder": f"{root}/absent"},
        "no classes": {"folder": f"{root}/flat"},
        'class "a" has no pictures': {"folder": f"{root}/bare"},
        "size is 1 to": good | {"size": 0},
        "std above 0": good | {"std": [1, 0, 1]},
        "cannot be normalised": good | {"bytes": True, "mean": [1, 1, 1]},
        "low and then a high": good | {"scale": [1, 0.5]},
    }
    for expected, reply in zip(cases, ask(*cases.values()), strict=True):
        assert expected in reply["error"]


def tar_of(members, mode="w", form=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, format=form) as tar:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            if isinstance(data, str):
                header.type, header.linkname, data = tarfile.LNKTYPE, data, b""
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def test_shards_are_an_ordinary_dataset(ask, folder):
    pictures = [KINDS[kind](picture(seed=i)) for i, kind in enumerate(["jpeg", "png", "webp"])]
    long = "./v1.0/" + "ü" * 150
    first = {
        "b.cls": b"7\n",
        "b.jpg": pictures[0],
        "._b.jpg": b"",
        "a.left.PNG": pictures[1],
        "a.json": b"{}",
        "a.cls": b"2",
    }
    second = {
        f"{long}.webp": pictures[2],
        f"{long}.cls": b"0",
        "c.webp": f"{long}.webp",
        "c.cls": b"1",
    }
    root = folder({"1.tar": tar_of(first, form=tarfile.GNU_FORMAT), "2.tar": tar_of(second)})
    [reply] = ask({"shards": [f"{root}/1.tar", f"{root}/2.tar"], "size": 16})
    assert reply["labels"].tolist() == [7, 2, 0, 1]
    assert reply["paths"][2] == f"{root}/2.tar/{long}.webp"
    for ours, data in zip(reply["images"], [*pictures, pictures[2]], strict=True):
        assert error(ours, reference(data, "none", 16)) <= 2


def test_a_bad_shard_says_what_is_wrong(ask, folder):
    members = {"a.jpg": bytes(range(256)) * 4, "a.cls": b"1", "b.jpg": b"x" * 900, "b.cls": b"2"}
    cases = [
        ("cut short", tar_of(members)[:1000]),
        ("cut short", tar_of(members)[:2560]),
        ("cut short", tar_of(members)[:2600]),
        ("decompress it", tar_of(members, "w:gz")),
        ("not a tar", b"<html>" * 200),
        ("no pictures", tar_of({"a.txt": b""})),
        ("has no .cls", tar_of(members | {"c.jpg": b""})),
        ("whole number", tar_of(members | {"a.cls": b"cat"})),
    ]
    root = folder({f"{i}.tar": data for i, (_, data) in enumerate(cases)})
    for i, reply in enumerate(ask(*({"shards": [f"{root}/{i}.tar"]} for i in range(len(cases))))):
        assert f"{i}.tar: " in reply["error"] and cases[i][0] in reply["error"]
