"""Tar shards of pictures as datasets."""

import gzip
import tarfile

import torch
from pictures import KINDS, encoded, error, picture, reference
from tables import check_errors, tar_of

JPEG, PNG, GIF = (encoded(picture(8, 8), form) for form in ["JPEG", "PNG", "GIF"])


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
        ("not a tar", b"<html>" * 200),
        ("no images", tar_of({"a.txt": b""})),
        ("whole number", tar_of(members | {"a.cls": b"cat"})),
    ]
    root = folder({f"{i}.tar": data for i, (_, data) in enumerate(cases)})
    for i, reply in enumerate(ask(*({"shards": [f"{root}/{i}.tar"]} for i in range(len(cases))))):
        assert f"{i}.tar" in reply["error"] and cases[i][0] in reply["error"]


def pairs(*numbers, prefix=""):
    return {
        f"{prefix}{i}.{field}": data
        for i in numbers
        for field, data in [("jpg", JPEG), ("cls", b"%d" % i)]
    }


def each(field, *contents):
    return {f"{i}.{field}": content for i, content in enumerate(contents)}


PICTURES = each("jpg", JPEG, JPEG)


def shard_requests(folder, shards):
    files = {f"{i}.tar": s if isinstance(s, bytes) else tar_of(s) for i, s in enumerate(shards)}
    root = folder(files)
    return [{"shards": [f"{root}/{name}"], "size": 4} for name in files]


def test_ordinary_shards_have_the_right_examples_and_labels(ask, folder):
    shards = [
        pairs(0, 1) | each("coarse.cls", b"77", b"77"),
        pairs(0, 1) | each("seg.png", b"", b""),
        pairs(0, 1) | each("json", b'{"label": 7}', b'{"label": 7}'),
        pairs(0, 1)
        | {"__meta__/x.jpg": JPEG, "__MACOSX/._0.jpg": b"", "README.txt": b"", ".old/0.jpg": b""},
        pairs(0, 1, prefix="cat."),
        pairs(0, 1, prefix="home/.cache/set/"),
        PICTURES | each("cls", b"cat", b"dog\n"),
        PICTURES | each("cls", b"0.0", b"\xef\xbb\xbf1.0\r\n"),
        PICTURES | each("cls2", b"0", b"1"),
        PICTURES
        | each("json", b'{"label": 0, "more": {"label": 5}}', b'{"target": 9, "label": 1}'),
        PICTURES | each("json", b'{"class_id": 0}', b'{"class_id": 1}'),
        each("cls", b"0", b"1") | {"0.jfif": JPEG, "1.gif": GIF},
        each("cls", b"0", b"1") | each("img", PNG, JPEG),
        [*pairs(0).items(), ("0.jpg", JPEG), ("0.cls", b"1")],
        tar_of(pairs(0)) + tar_of({}) + tar_of(pairs(1)),
        gzip.compress(tar_of(pairs(0, 1))),
    ]
    for number, reply in enumerate(ask(*shard_requests(folder, shards))):
        assert "error" not in reply, (number, reply["error"])
        assert (reply["labels"].tolist(), reply["skipped"]) == ([0, 1], []), number
    captions = PICTURES | each("json", b'{"caption": "a", "score": NaN}', b'{"class": "art"}')
    assert ask(*shard_requests(folder, [captions]))[0]["labels"].tolist() == [-1, -1]


def test_an_ambiguous_shard_names_the_member_and_the_option(ask, folder):
    two_keys = b'{"target": 0, "class_id": 3}', b'{"target": 1, "class_id": 3}'
    cases = [
        (
            '"0.png" may be an example\'s image; name its member in `picture`',
            pairs(0, 1) | each("png", PNG, PNG),
            {"picture": "jpg"},
        ),
        (
            "name its member in `label`",
            PICTURES | each("a.cls", b"5", b"5") | each("b.cls", b"0", b"1"),
            {"label": "b.cls"},
        ),
        ("set `label` to", PICTURES | each("json", *two_keys), {"label": "json:target"}),
        (
            "one number or name",
            PICTURES | each("json", b'{"label": [4], "y": 0}', b'{"y": 1}'),
            {"label": "json:y"},
        ),
        (
            "list the `classes`",
            PICTURES | each("cls", b"747", b"glider"),
            {"classes": ["747", "glider"]},
        ),
        (
            "set dots_in_keys",
            {"a.jpg": JPEG, "a.cls": b"0", "a.v2.jpg": JPEG, "a.v2.cls": b"1"},
            {"dots_in_keys": True},
        ),
    ]
    requests = shard_requests(folder, [case[1] for case in cases])
    check_errors(ask, [(case[0], request) for case, request in zip(cases, requests, strict=True)])
    for reply in ask(*(request | case[2] for case, request in zip(cases, requests, strict=True))):
        assert reply["labels"].tolist() == [0, 1]


def test_a_missing_member_is_a_bad_example(ask, folder):
    members = pairs(0, 1) | {
        "2.jpg": JPEG,
        "3.cls": b"3",
        "4.avif": b"\0\0\0 ftypavif",
        "4.cls": b"4",
    }
    [reply] = ask(*shard_requests(folder, [members]))
    assert reply["labels"].tolist() == [0, 1]
    parts = ['"2.jpg" has no label', '"3.cls" has no image', "but AVIF"]
    assert all(part in message for part, message in zip(parts, reply["skipped"], strict=True))


def test_a_replaced_shard_is_an_error_even_from_the_cache(ask, folder):
    for cache in [0, 10**6]:
        old, new = shard_requests(folder, [pairs(0, 1), pairs(1, 0)])
        change = {"replaced": old["shards"][0], "replacement": new["shards"][0]}
        [reply] = ask(old | change | {"epochs": 2, "cache_bytes": cache})
        assert reply["kind"] == "changed" and old["shards"][0] in reply["error"]


def test_a_position_over_examples_that_were_left_out_goes_on(ask, folder):
    """The first release saw 0 to 5 of the joined tars, and a seventh example in the other."""
    joined, with_meta, six, seven = shard_requests(
        folder,
        [
            tar_of(pairs(*range(6))) + tar_of(pairs(6, 7)),
            pairs(9, prefix="__meta__/") | pairs(*range(6)),
            pairs(*range(6)),
            pairs(9, *range(6)),
        ],
    )
    position = {"version": 1, "epoch": 0, "next": 2, "seed": "0", "order": "shuffled"}
    for request, before, indices in [(joined, six, range(6)), (with_meta, seven, [0, *range(6)])]:
        stored = {"position": position | {"size": len(indices)}}
        refused, upgraded, as_it_was = ask(
            request | stored, request | stored | {"subset": list(indices)}, before | stored
        )
        assert "go on with epoch 1" in refused["error"]
        assert upgraded["labels"].tolist() == [n % 9 for n in as_it_was["labels"].tolist()]


def test_decoded_images_pass_the_other_members_on(ask, folder):
    [request] = shard_requests(
        folder,
        [gzip.compress(tar_of(pairs(0, 1, 2) | each("txt", b"a", b"bc", b"") | {"2.jpg": b"bad"}))],
    )
    request |= {"crop": "random", "epochs": 3}
    members = {"members": ["jpg", "txt", "cls"], "numbers": ["cls"]}
    plain, decoded, cached = ask(
        request, request | members, request | members | {"cache_bytes": 10**6}
    )
    for reply in decoded, cached:
        assert torch.equal(torch.stack(reply["epochs"]), torch.stack(plain["epochs"]))
        batch = reply["batches"][0]
        assert (batch["cls"].tolist(), [len(text) for text in batch["txt"]]) == ([0, 1], [1, 2])
        assert reply["skipped"][0].startswith(request["shards"][0] + "/2.jpg: it is not a JPEG")
