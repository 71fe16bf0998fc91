"""Folders and lists of pictures as datasets."""

import itertools
import os

import torchvision
from pictures import encoded, picture
from tables import check_errors

JPEG = encoded(picture(4, 4))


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
        'class "a" has no images': {"folder": f"{root}/bare"},
        "size is 1 to": good | {"size": 0},
        "std above 0": good | {"std": [1, 0, 1]},
        "cannot be normalised": good | {"bytes": True, "mean": [1, 1, 1]},
        "low and then a high": good | {"scale": [1, 0.5]},
    }
    for expected, reply in zip(cases, ask(*cases.values()), strict=True):
        assert expected in reply["error"]


def test_every_picture_counts_unless_the_extensions_are_listed(ask, folder):
    names = ["0.jpg", "1.jfif", "2.JPE", "3", "4.image", "5.jpg", "6.png"]
    others = {"a/0.jpg.bak": JPEG, "a/0.txt": b"P1 1 1 0", "a/Thumbs.db": b"x", "a/7.heic": b""}
    root = folder({f"a/{name}": JPEG for name in names} | others)
    position = {"version": 1, "epoch": 0, "next": 1, "seed": "0", "order": "shuffled", "size": 3}
    request = {"folder": root, "size": 2}
    every, refused, upgraded = ask(
        request,
        request | {"position": position},
        request | {"position": position, "extensions": [".jpg", "PNG"]},
    )
    assert every["paths"] == [f"{root}/a/{name}" for name in [*names, "7.heic"]]
    assert len(every["skipped"]) == 1 and "dataset size is 3" in refused["error"]
    assert len(upgraded["paths"]) == 3 and len(upgraded["images"]) == 2


def test_folders_that_link_to_each_other_count_once(ask, folder, tmp_path):
    root = folder(
        {f"{place}/{i}/x.jpg": JPEG for i in range(8) for place in ["classes", "one/a", "far"]}
    )
    for place, (i, j) in itertools.product(
        ["classes", "one/a", "far"], itertools.permutations(range(8), 2)
    ):
        os.symlink(f"../{j}", f"{root}/{place}/{i}/to{j}")
    os.makedirs(f"{root}/outside/a")
    os.symlink(f"{root}/far/0", f"{root}/outside/a/link")
    classes, *others = ask(
        *({"folder": f"{root}/{top}", "size": 2} for top in ["classes", "one", "outside"])
    )
    assert classes["labels"].tolist() == list(range(8))
    for reply in others:
        assert len(reply["paths"]) == len(set(map(os.path.realpath, reply["paths"]))) == 8


def test_labels_keep_their_numbers(ask, folder):
    root = folder({"cat/1.jpg": JPEG, "dog/1.jpg": JPEG, "__MACOSX/cat/._1.jpg": b"\0\5"})
    request = {"folder": root, "size": 2}
    found, listed = ask(request, request | {"classes": ["dog", "ant", "cat"]})
    assert found["classes"] == ["cat", "dog"]
    assert (listed["labels"].tolist(), listed["paths"][0]) == ([0, 2], f"{root}/dog/1.jpg")
    os.mkdir(f"{root}/cow")
    assert ask(request)[0]["labels"].tolist() == [0, 2]
    folder({"labels/all.txt": b""})
    assert ask(request | {"classes": ["cat", "dog"]})[0]["labels"].tolist() == [0, 1]
    cases = [("list the `classes`", []), ('"dog" has images', ["cat"]), ("twice", ["cat", "cat"])]
    check_errors(ask, [(part, request | {"classes": classes}) for part, classes in cases])


def test_a_list_of_paths_and_labels(ask, folder):
    root = folder({"b.jpg": JPEG, "x/a": JPEG})
    request = {"listed": [f"{root}/{name}" for name in ["x/a", "gone.jpg", "b.jpg"]], "size": 2}
    reply, uneven = ask(request | {"labels": [7, 8, -1]}, request | {"labels": [1]})
    assert (
        reply["labels"].tolist() == [7, -1]
        and f"{root}/gone.jpg: cannot open" in reply["skipped"][0]
    )
    assert "3 paths, but 1 labels" in uneven["error"]
