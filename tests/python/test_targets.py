"""Masks and boxes follow their pictures."""

import itertools
import json

import numpy as np
import torch
from pictures import encoded, picture
from PIL import Image, ImageOps
from tables import check_errors
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as tv

IDS = np.random.default_rng(0).choice(np.uint8([0, 7, 20]), (6, 8)).repeat(5, 0).repeat(5, 1)
PICTURE, MASK = encoded(picture(40, 30)), encoded(Image.fromarray(IDS), "PNG")
GEOMETRIES = [
    {"crop": "none"},
    {"crop": "center"},
    {"crop": "random", "scale": (0.3, 1)},
    {"crop": "scaled", "short_side": (20, 90), "padding": 4},
    {"crop": "letterbox"},
    {"crop": "own"},
    {"crop": "letterbox", "augment": [{"name": "rotation", "degrees": 180}]},
    {
        "augment": [
            {
                "name": "affine",
                "degrees": 20,
                "translate": (0.2, 0.2),
                "scale": (0.7, 1.2),
                "shear_x": 20,
                "bilinear": True,
            }
        ]
    },
]


def grown(region, by):
    return torch.nn.functional.max_pool2d(region[None].float(), 2 * by + 1, 1, by)[0] > 0


def test_a_painted_rectangle_lies_under_its_box_and_its_mask(ask):
    draw = np.random.default_rng(0)
    requests = []
    for geometry, orientation, is_upright in itertools.product(
        GEOMETRIES, range(1, 9), [False, True]
    ):
        left, top = int(draw.integers(5, 35)), int(draw.integers(5, 20))
        box = (left, top, left + int(draw.integers(10, 25)), top + int(draw.integers(10, 20)))
        painted, exif = Image.new("L", (64, 45)), Image.Exif()
        painted.paste(255, box)
        exif[0x112] = orientation
        data = encoded(painted, "PNG", exif=exif)
        if is_upright:
            painted.info["exif"] = exif.tobytes()
            painted = ImageOps.exif_transpose(painted)
        mask = encoded(Image.fromarray(np.asarray(painted) // 255 * 7), "PNG")
        targets = {
            "mask": mask,
            "boxes": torch.tensor([painted.getbbox()]),
            "upright_targets": is_upright,
        }
        requests.append(
            {"encoded": data, "size": (40, 56), "flip": True, "vertical_flip": True, "count": 6}
            | targets
            | geometry
        )
    found = 0
    for request, reply in zip(requests, ask(*requests), strict=True):
        assert reply["skipped"] == []
        batch = reply["batches"][0]
        for image, mask, (box,) in zip(batch["image"], batch["mask"], batch["boxes"], strict=True):
            assert (
                set(mask.unique().tolist()) <= {0, 7, 255}
                and (grown(mask != 255, 1) | (image[0] == 0)).all()
            )
            is_white, is_marked = image[0] > 0.6, mask == 7
            assert (grown(is_marked, 1) | ~is_white).all() and (
                grown(image[0] > 0.1, 1) | ~is_marked
            ).all()
            if not is_marked.any():
                continue
            y, x = is_marked.nonzero().T
            margins = torch.stack(
                [x.min() - box[0], y.min() - box[1], box[2] - x.max() - 1, box[3] - y.max() - 1]
            )
            is_warped = "augment" in request
            assert margins.min() >= (-1.3 if is_warped else -0.501) and (
                is_warped or margins.max() <= 0.501
            )
            found += 1
    assert found > 700


def test_masks_and_boxes_agree_with_torchvision(ask):
    boxes = torch.tensor([[3.5, 4, 20, 11.25], [0, 0, 40, 30], [30, 20, 38, 29]])
    exact = InterpolationMode.NEAREST_EXACT
    affine = {"name": "affine", "degrees": (25, 25), "scale": (1.1, 1.1), "shear_x": (10, 10)}
    cases = [
        ({"size": (47, 33)}, lambda x: tv.resize(x, [47, 33], exact)),
        ({"size": 21, "crop": "center"}, lambda x: tv.center_crop(tv.resize(x, [24], exact), [21])),
        (
            {"size": (30, 40), "augment": [affine]},
            lambda x: tv.affine(x, 25, [0, 0], 1.1, [10, 0], fill=255),
        ),
    ]
    replies = ask(
        *({"encoded": PICTURE, "mask": MASK, "boxes": boxes} | options for options, _ in cases)
    )
    for (options, move), reply in zip(cases, replies, strict=True):
        batch = reply["batches"][0]
        assert (batch["mask"] != move(torch.tensor(IDS)[None])).float().mean() < 0.01, options
        theirs = move(
            tv_tensors.BoundingBoxes(
                boxes, format="XYXY", canvas_size=(30, 40), clamping_mode="hard"
            )
        )
        assert (batch["boxes"][0] - theirs).abs().max() <= 0.5, options


def test_ids_are_kept_exactly(ask):
    palette = Image.fromarray(IDS // 7)
    palette.putpalette([200, 0, 0] * 3)
    masks = [
        (Image.fromarray(IDS), IDS),
        (palette, IDS // 7),
        (Image.fromarray(IDS.astype("u2") * 3000), IDS.astype(int) * 3000),
        (Image.fromarray(IDS > 0), IDS > 0),
        (Image.fromarray(IDS).convert("RGBA"), IDS),
    ]
    request = {"encoded": PICTURE, "size": (32, 40), "crop": "letterbox", "mask_fill": -100}
    for (_, ids), reply in zip(
        masks, ask(*(request | {"mask": encoded(mask, "PNG")} for mask, _ in masks)), strict=True
    ):
        assert np.array_equal(
            reply["batches"][0]["mask"][0],
            np.pad(ids.astype(int), [(1, 1), (0, 0)], constant_values=-100),
        )
    bad = {
        "has colours": encoded(picture(40, 30), "PNG"),
        "must be a PNG": PICTURE,
        "damaged PNG": MASK[:-30],
    }
    for part, reply in zip(
        bad, ask(*(request | {"mask": mask} for mask in bad.values())), strict=True
    ):
        assert part in reply["skipped"][0]


def test_paired_folders(ask, folder):
    files = {f"pictures/{name}_rgb.jpg": PICTURE for name in ["b", "a/1", "small", "alone"]}
    files |= {f"masks/{name}_ids.png": MASK for name in ["b", "a/1", "orphan"]}
    root = folder(
        files
        | {
            "masks/small_ids.png": encoded(Image.new("L", (4, 3)), "PNG"),
            "masks/b_colours.png": b"",
        }
    )
    request = {
        "pictures": f"{root}/pictures",
        "masks": f"{root}/masks",
        "size": 9,
        "crop": "random",
    }
    check_errors(ask, [("picture_suffix and mask_suffix", request)])
    request |= {"picture_suffix": "_rgb", "mask_suffix": "_ids"}
    chosen = request | {"names": ["b", "a/1"], "epochs": 3}
    every, plain, cached = ask(request, chosen, chosen | {"cache_bytes": 10**6, "vanishes": root})
    assert every["skipped"] == [
        f"{root}/pictures/alone_rgb.jpg: it has no mask in {root}/masks/",
        f"{root}/masks/orphan_ids.png: it has no image in {root}/pictures/",
        f"{root}/masks/small_ids.png: the mask is 4 by 3, but its image is 40 by 30",
    ]
    assert len(every["images"]) == 2 and plain["batches"][0]["mask"].shape == (2, 9, 9)
    torch.testing.assert_close(cached["batches"], plain["batches"], rtol=0, atol=0)


def test_coco(ask, folder):
    def box(image, category, bbox, crowd=0):
        return {
            "id": 2**40,
            "image_id": image,
            "category_id": category,
            "bbox": bbox,
            "iscrowd": crowd,
            "segmentation": [[1, 2]],
        }

    entries = [
        (9, "a.jpg", 40),
        (2, "a.jpg", 40),
        (11, "gone.jpg", 40),
        (12, "a.jpg", 41),
        (13, "a.jpg", 40),
    ]
    coco = {
        "info": {"year": 2000},
        "annotations": [
            box(9, 90, [1, 2, 10.5, 4]),
            box(77, 3, [0, 0, 5, 5]),
            box(9, 3, [0, 0, 9, 9], 1),
            box(9, 3, [5, 5, 0, 3]),
            box(9, 3, [30, 20, 50, 5]),
            box(13, 4, [0, 0, 5, 5]),
        ],
        "images": [
            {"id": i, "file_name": name, "width": width, "height": 30} for i, name, width in entries
        ],
        "categories": [{"id": 90, "name": "brush"}, {"id": 3, "name": "car"}],
    }
    texts = {
        "good": "\ufeff" + json.dumps(coco),
        "it is not COCO's JSON": json.dumps(coco)[:-9],
        'entry 0 of "annotations"': json.dumps(coco | {"annotations": [7]}),
        'no "images"': "[]",
    }
    root = folder(
        {"a.jpg": PICTURE} | {f"{i}.json": text.encode() for i, text in enumerate(texts.values())}
    )
    good, *bad = [
        (part, {"pictures": root, "coco": f"{root}/{i}.json", "size": (60, 80)})
        for i, part in enumerate(texts)
    ]
    check_errors(ask, bad)
    [reply] = ask(good[1])
    batch = reply["batches"][0]
    assert (reply["classes"], reply["category_ids"], batch["image_id"].tolist()) == (
        ["car", "brush"],
        [3, 90],
        [2, 9],
    )
    assert [boxes.tolist() for boxes in batch["boxes"]] == [[], [[2, 4, 23, 12], [60, 40, 80, 50]]]
    assert [labels.tolist() for labels in batch["labels"]] == [[], [1, 0]]
    parts = [
        "gone.jpg: cannot open",
        "a.jpg: its entry in 0.json is 41 by 30",
        "category 4",
        "of the image 77",
    ]
    assert all(part in message for part, message in zip(parts, reply["skipped"], strict=True))


def test_coco_in_fractions_and_with_given_classes(ask, folder):
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "category_id": 4, "bbox": [0.125, 0.2, 0.5, 0.4]}],
        "categories": [{"id": 4, "name": "pen"}],
    }
    root = folder({"a.jpg": PICTURE, "coco.json": json.dumps(coco).encode()})
    request = {"pictures": root, "coco": f"{root}/coco.json", "crop": "own"}
    check_errors(ask, [("in fractions of their image", request)])
    [reply] = ask(request | {"fractions": True, "classes": ["ink", "pen"]})
    [batch] = reply["batches"]
    assert (batch["boxes"][0].tolist(), batch["labels"][0].tolist()) == ([[5, 6, 25, 18]], [1])
    assert reply["category_ids"] == [-1, 4]


def test_a_box_without_area_moves_like_a_tiny_one(ask):
    flat = torch.tensor([[12, 9, 12, 9], [10, 12, 30, 12], [22, 8, 22, 20]]).float()
    outside = torch.tensor([[50, 5, 60, 25.0]])
    boxes = torch.cat([flat, flat + torch.tensor([0, 0, 1e-3, 1e-3]), outside])
    for reply in ask(*({"encoded": PICTURE, "boxes": boxes} | warp for warp in GEOMETRIES[-2:])):
        for moved in reply["batches"][0]["boxes"]:
            torch.testing.assert_close(moved[:3], moved[3:6], rtol=0, atol=0.05)
            assert (moved[6, 2:] - moved[6, :2]).prod() == 0
