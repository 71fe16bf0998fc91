"""Views, pixels from tensors, keypoints, and targets from shards and tables."""

import io
import json
import os
import tarfile

import numpy as np
import pyarrow as pa
import pytest
import torch
from pictures import encoded, picture
from PIL import Image
from tables import check_errors

PHOTO = picture(40, 30)
IDS = np.arange(1200).reshape(30, 40) % 7 * 3
MOVES = [
    {"crop": "random", "flip": True, "vertical_flip": True, "size": (48, 64)},
    {"crop": "scaled", "short_side": (50, 90), "padding": 4, "flip": True, "size": 56},
    {"crop": "letterbox", "size": (90, 70), "augment": [{"name": "rotation", "degrees": 60.0}]},
    {"crop": "center", "size": 64, "flip": True, "augment": [{"name": "affine", "shear_x": 20.0}]},
]


def tar_of(path, members):
    with tarfile.open(path, "w") as tar:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return [str(path)]


def first(reply):
    assert "error" not in reply, reply
    assert reply["skipped"] == []
    return reply["batches"][0]


@pytest.mark.parametrize("moves", MOVES)
@pytest.mark.parametrize("orientation", [1, 2, 5, 6])
def test_points_stay_on_their_pixels(ask, moves, orientation):
    # Red and green say where a pixel was, and blue that it is no padding.
    x, y = np.meshgrid(np.arange(40) + 0.5, np.arange(30) + 0.5)
    ramps = np.stack([6 * x, 6 * y, np.full_like(x, 255)], 2).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    points = torch.tensor(np.random.default_rng(0).uniform(2, [38, 28], (40, 2))).float()
    data = encoded(Image.fromarray(ramps), "PNG", exif=exif)
    [reply] = ask({"encoded": data, "points": points, "count": 30, "bytes": True} | moves)
    batch, seen = first(reply), 0
    for image, moved in zip(batch["image"], batch["points"], strict=True):
        size = torch.tensor(image.shape[:0:-1])
        inside = ((moved > 2) & (moved < size - 2)).all(1)
        inside[:2] = False
        red, green, blue = image[:, *moved[inside].long().T.flip(0)].float()
        was = torch.stack([red, green], 1)[blue == 255] / 6
        torch.testing.assert_close(was, points[inside][blue == 255], rtol=0, atol=1)
        seen += len(was)
        # The first two points swap where the result is a mirror image, and so keep their turn.
        turns = [torch.det(each[1:3] - each[0]) > 0 for each in (points, moved)]
        assert turns[0] == turns[1]
    assert seen > 200


@pytest.mark.parametrize(
    "moves", [*MOVES, {"crop": "scaled", "size": 28, "padding": 4, "flip": True}]
)
def test_pixels_give_what_their_file_does(ask, moves):
    rgb = torch.tensor(np.asarray(PHOTO))
    files = torch.tensor(list(encoded(PHOTO, "PNG")), dtype=torch.uint8)
    layouts = [files, rgb, rgb.permute(2, 0, 1), torch.cat([rgb, rgb[..., :1]], 2)]
    layouts += [rgb[..., :1].expand(-1, -1, 3), rgb[..., 0], rgb[..., :1]]
    replies = ask(
        *({"tensors": {"x": each.expand(9, *each.shape)}, "field": "x"} | moves for each in layouts)
    )
    images = [first(reply)["image"] for reply in replies]
    assert all(torch.equal(each, images[0]) for each in images[1:4])
    assert all(torch.equal(each, images[4]) for each in images[5:])


def test_cifars_recipe_is_a_padded_crop_and_a_flip(ask):
    pixels = torch.randint(256, (50, 32, 32, 3), generator=torch.manual_seed(0), dtype=torch.uint8)
    recipe = {"crop": "scaled", "size": 32, "padding": 4, "flip": True, "bytes": True}
    [reply] = ask({"tensors": {"x": pixels}, "field": "x"} | recipe)
    padded = torch.nn.functional.pad(pixels.permute(0, 3, 1, 2), (4, 4, 4, 4))
    found = set()
    for ours, whole in zip(first(reply)["image"], padded, strict=True):
        crops = whole.unfold(1, 32, 1).unfold(2, 32, 1).permute(1, 2, 0, 3, 4)
        matches = (torch.stack([crops, crops.flip(-1)]) == ours).flatten(3).all(3)
        [place] = matches.nonzero().tolist()
        found.add(tuple(place))
    assert len(found) > 35
    floats = {"tensors": {"x": pixels.float()}, "field": "x"}
    check_errors(ask, [("uint8 pixels of [height, width, channels]", floats)])


def test_views_of_a_folder_without_classes(ask, folder):
    root = folder({"a.jpg": encoded(PHOTO), "b.png": encoded(PHOTO, "PNG"), "c.jpg": b"\xff\xd8"})
    plain, crop = {"size": (15, 20)}, {"size": 16, "crop": "random"}
    request = {"files": [root], "field": "bytes"}
    views, alone, classed = ask(
        request | {"views": {"image": plain, "a": crop, "b": crop}},
        request | plain,
        {"folder": root},
    )
    [batch] = views["batches"]
    assert list(batch) == ["path", "image", "a", "b"]
    assert torch.equal(batch["image"], alone["images"])
    assert batch["a"].shape == batch["b"].shape == (2, 3, 16, 16)
    assert not torch.equal(batch["a"], batch["b"])
    assert "c.jpg" in views["skipped"][0]
    assert "file_dataset" in classed["error"]


def test_a_part_of_a_split_has_its_own_options(ask, folder):
    root = folder(
        {f"{kind}/{i}.png": encoded(picture(seed=i), "PNG") for kind in "ab" for i in range(5)}
    )
    request = {"folder": root, "size": 16}
    whole, part = ask(request, request | {"encoded_part": [7, 2], "crop": "random"})
    assert torch.equal(part["images"], whole["images"][[7, 2]])
    assert part["labels"].tolist() == [1, 0]


BOXES = [[2, 3, 10, 8], [100, 100, 5, 5], [20, 10, 15, 15]]
POINTS = [[5, 5, 2], [30, 6, 1], [50, 7, 2]]


def test_targets_from_shards_and_tables(ask, parquet, tmp_path):
    photo, mask = encoded(PHOTO, "PNG"), encoded(Image.fromarray(IDS.astype(np.uint8)), "PNG")
    notes = {"boxes": BOXES, "kinds": [4, 5, 6], "joints": sum(POINTS, [])}
    members = {
        "png": photo,
        "seg.png": mask,
        "right.png": photo,
        "json": json.dumps(notes).encode(),
    }
    # Some members have the "./" that tar gives to what it finds in a folder.
    named = {
        f"{'./' * (kind == 'png')}{i}.{kind}": data
        for i in range(20)
        for kind, data in members.items()
    }
    boxes = pa.array([BOXES] * 20, pa.list_(pa.list_(pa.float32(), 4)))
    columns = {"png": [photo] * 20, "seg.png": [mask] * 20, "right.png": [photo] * 20}
    columns |= {"boxes": boxes, "kinds": [notes["kinds"]] * 20, "joints": [notes["joints"]] * 20}
    common = {"field": "png", "size": (60, 80), "flip": True}
    targets = {"mask": "seg.png", "xywh": True, "has_visibility": True, "partners": ["right.png"]}
    in_shards = common | {"shards": tar_of(tmp_path / "a.tar", named), "members": list(members)}
    in_table = common | {"table": [parquet(columns)]}
    numbers = {"boxes": "boxes", "labels": "kinds", "points": "joints"}
    keys = {kind: f"json:{name}" for kind, name in numbers.items()}
    swaps = {"mirrored_points": [1, 0, 2]}
    for reply in ask(
        in_shards | {"targets": targets | swaps | keys},
        in_table | {"targets": targets | swaps | numbers},
    ):
        batch, sides = first(reply), set()
        assert torch.equal(batch["image"], batch["right.png"])
        for i in range(20):
            is_flipped = bool(batch["seg.png"][i, 0, 0] != IDS[0, 0])
            ids = IDS[:, ::-1] if is_flipped else IDS
            assert np.array_equal(batch["seg.png"][i, ::2, ::2], ids)
            assert batch["kinds"][i].tolist() == [4, 6]
            assert (batch["boxes"][i].tolist(), batch["joints"][i].tolist()) == (
                ([[56, 6, 76, 22], [10, 20, 40, 50]], [[20, 12, 1], [70, 10, 2], [-20, 14, 0]])
                if is_flipped
                else ([[4, 6, 24, 22], [40, 20, 70, 50]], [[10, 10, 2], [60, 12, 1], [100, 14, 0]])
            )
            sides.add(is_flipped)
        assert len(sides) == 2
    check_errors(
        ask,
        [
            ("`mirrored_points`", in_table | {"targets": targets | numbers}),
            ('as "json:boxes"', in_shards | {"targets": {"boxes": "json"}}),
        ],
    )


def test_masks_in_other_formats_keep_their_ids(ask):
    grey = Image.fromarray(IDS.astype(np.uint8))
    palette = Image.frombytes("P", grey.size, grey.tobytes())
    palette.putpalette(np.random.default_rng(0).bytes(768))
    wide = IDS * 3000
    cases = [(encoded(grey, kind), IDS) for kind in ("TIFF", "GIF", "BMP")]
    cases += [(encoded(palette, kind, optimize=False), IDS) for kind in ("TIFF", "GIF", "BMP")]
    cases += [(encoded(grey.convert("RGB"), kind), IDS) for kind in ("TIFF", "BMP")]
    cases += [(encoded(Image.fromarray(IDS > 9), kind), IDS > 9) for kind in ("TIFF", "BMP")]
    cases += [
        (
            encoded(
                Image.fromarray(wide.astype(kind)), "TIFF", compression="tiff_lzw", strip_size=640
            ),
            wide,
        )
        for kind in (np.uint16, np.int32)
    ]
    request = {"encoded": encoded(PHOTO), "size": (30, 40)}
    for reply, (_, ids) in zip(
        ask(*(request | {"mask": data} for data, _ in cases)), cases, strict=True
    ):
        assert np.array_equal(first(reply)["mask"][0], ids)
    bad = {
        "has colours": encoded(PHOTO, "BMP"),
        "the id -1": encoded(Image.fromarray(IDS.astype(np.int32) - 1), "TIFF"),
        "may have changed its ids": encoded(grey, "TIFF", compression="jpeg"),
        "no ids": encoded(Image.fromarray(IDS.astype(np.float32)), "TIFF"),
    }
    for part, reply in zip(
        bad, ask(*(request | {"mask": data} for data in bad.values())), strict=True
    ):
        assert part in reply["skipped"][0]


def coco_of(image=None, box=None, more=()):
    entry = {"id": 1, "file_name": "a.png", "width": 40, "height": 30} | (image or {})
    pen = {"image_id": 1, "category_id": 1, "bbox": [2, 3, 10, 8]} | (box or {})
    images = [entry, {"id": 2, "file_name": "a.png"}]
    return {
        "images": images,
        "annotations": [pen, *more],
        "categories": [{"id": "1", "name": "pen"}],
    }


def test_coco_as_other_programs_export_it(ask, folder):
    exports = [
        coco_of(box={"bbox": [2, 3, "10.0000", "8"], "area": float("nan"), "iscrowd": "0"}),
        coco_of({"id": "1", "width": "40", "height": 30.0}, {"image_id": "1"}),
        coco_of({"width": None, "height": None}),
        coco_of({"file_name": None, "coco_url": "http://example.org/val2017/a.png"}),
        coco_of({"file_name": None, "coco_url": "http://example.org/inner/b.png"}),
        coco_of(more=[{"image_id": 1, "category_id": 1, "bbox": [], "segmentation": []}]),
    ]
    faults = {
        '"bbox" of 3 numbers': {"bbox": [1, 2, 3]},
        '"bbox" with something that is no number': {"bbox": [1, 2, None, "wide"]},
        'as its "category_id"': {"category_id": 1.5},
        'as its "image_id"': {"image_id": "second"},
    }
    box = {"image_id": 2, "category_id": 1, "bbox": [1, 1, 5, 5]}
    exports += [coco_of(more=[box | fault]) for fault in faults.values()]
    files = {f"{i}.json": json.dumps(each).encode() for i, each in enumerate(exports)}
    root = folder(files | dict.fromkeys(["a.png", "inner/b.png"], encoded(PHOTO, "PNG")))
    replies = ask(*({"pictures": root, "coco": f"{root}/{name}", "crop": "own"} for name in files))
    for reply, part in zip(replies, [None] * 6 + list(faults), strict=True):
        assert reply["batches"][0]["boxes"][0].tolist() == [[2, 3, 12, 11]]
        assert len(reply["skipped"]) == bool(part)
        assert not part or (
            'entry 1 of "annotations"' in reply["skipped"][0] and part in reply["skipped"][0]
        )


@pytest.mark.skipif(
    "HODCART_THOROUGH" not in os.environ, reason="it fetches a model and photographs"
)
def test_a_pretrained_resnet_sees_the_same(ask):
    import subprocess
    from pathlib import Path

    import safetensors.torch
    from torchvision import models, transforms
    from vocabularies import ROOT, published

    weights = published("timm/resnet18.a1_in1k", ("model.safetensors",)) / "model.safetensors"
    model = models.resnet18().eval()
    model.load_state_dict(safetensors.torch.load_file(weights))
    photos = subprocess.check_output([ROOT / "scripts/fetch-data", "photos"], text=True).strip()
    levels = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize(**levels)])
    paths = sorted(Path(photos).glob("*.jpg"))
    theirs = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])
    [reply] = ask({"files": list(map(str, paths)), "field": "bytes", "crop": "center"} | levels)
    classes = model(reply["images"]).argmax(1).tolist()
    assert classes == model(theirs).argmax(1).tolist()
    assert len(set(classes)) > 5
