"""hodcart::vision against Pillow and torchvision."""

import io
import itertools

import numpy as np
import pytest
import torch
from pictures import (
    KINDS,
    SHAPES,
    check_same_distribution,
    encoded,
    error,
    levels_of,
    picture,
    png_of,
    reference,
)
from PIL import Image, ImageOps
from torchvision import transforms


def check_against_pillow(ask, folder, files):
    root = folder(files)
    cases = [("none", 32), ("none", 75), ("center", 41)]
    replies = ask(*({"folder": root, "crop": crop, "size": size} for crop, size in cases))
    for (crop, size), reply in zip(cases, replies, strict=True):
        assert reply["skipped"] == []
        for name, ours in zip(sorted(files), reply["images"], strict=True):
            assert error(ours, reference(files[name], crop, size)) <= 2, (name, crop, size)


def test_every_kind_of_file_and_shape_whatever_its_name(ask, folder):
    files = {
        f"a/{kind}{shape}.JPEG": KINDS[kind](picture(*shape)) for kind in KINDS for shape in SHAPES
    }
    check_against_pillow(ask, folder, files)


def test_all_orientations_come_out_upright(ask, folder):
    files = {}
    for orientation, form, endian in itertools.product(range(1, 9), ["JPEG", "PNG", "WEBP"], "<>"):
        exif = Image.Exif()
        exif.endian = endian
        exif[0x0112] = orientation
        files[f"a/{orientation}{ord(endian)}.{form}"] = encoded(
            picture(98, 61), form, exif=exif.tobytes()
        )
    check_against_pillow(ask, folder, files)
    [as_stored] = ask(
        {"encoded": files["a/660.PNG"], "count": 1, "size": 20, "exif_orientation": False}
    )
    assert error(as_stored["images"][0], reference(files["a/160.PNG"], "none", 20)) <= 2


def test_sixteen_bits_of_grey_are_scaled_not_clipped(ask):
    data = encoded(Image.fromarray(np.full((4, 4), 100 * 257, dtype=np.uint16)), "PNG")
    [reply] = ask({"encoded": data, "count": 1, "size": 2, "bytes": True})
    assert reply["images"].unique().tolist() == [100]


@pytest.mark.parametrize("orientation", [1, 7])
def test_a_random_crop_is_a_crop_of_the_upright_picture(ask, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(picture(64, 64), exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    corners = itertools.product(range(33), repeat=2)
    crops = torch.stack(
        [
            levels_of(upright.crop((x, y, x + 32, y + 32)).resize((13, 13), Image.BILINEAR))
            for x, y in corners
        ]
    )
    options = {"crop": "random", "flip": True, "scale": (0.25, 0.25), "ratio": (1, 1), "size": 13}
    [reply] = ask({"encoded": data, "count": 60} | options)
    flips = 0
    for ours in reply["images"] * 255:
        straight, flipped = (
            (crops - view).abs().amax((1, 2, 3)).min() for view in (ours, ours.flip(2))
        )
        assert min(straight, flipped) <= 2
        flips += flipped < straight
    assert 15 < flips < 45


@pytest.mark.parametrize("shape", [(200, 150), (250, 12)])
def test_random_crops_have_torchvisions_distribution(ask, shape):
    count = 3000
    x, y = np.meshgrid(*map(np.arange, shape))
    coordinates = Image.fromarray(np.stack([x, y, x], 2).astype(np.uint8))
    torch.manual_seed(0)
    cropper = transforms.RandomResizedCrop(8)
    theirs = torch.stack([levels_of(cropper(coordinates)) for _ in range(count)])
    [reply] = ask(
        {
            "encoded": encoded(coordinates, "PNG"),
            "count": count,
            "crop": "random",
            "size": 8,
            "bytes": True,
        }
    )

    def measures(images):
        left, top, right, bottom = (
            images[:, 0, 0, 0],
            images[:, 1, 0, 0],
            images[:, 0, 0, -1],
            images[:, 1, -1, 0],
        )
        return [left, top, right - left, bottom - top, (right - left) / (bottom - top + 1)]

    for a, b in zip(measures(reply["images"].float()), measures(theirs), strict=True):
        check_same_distribution(a, b)


def test_normalisation_bytes_and_channels_last(ask):
    mean, std = torch.tensor([0.4, 0.5, 0.6]), torch.tensor([0.2, 0.3, 0.25])
    exif = Image.Exif()
    exif[0x0112] = 6
    for data in [encoded(picture()), encoded(picture(), exif=exif)]:
        request = {"encoded": data, "count": 2, "size": 37, "crop": "random", "flip": True}
        plain, normalised, last, small, small_last = (
            reply["images"]
            for reply in ask(
                request,
                request | {"mean": mean.tolist(), "std": std.tolist()},
                request | {"channels_last": True},
                request | {"bytes": True},
                request | {"bytes": True, "channels_last": True},
            )
        )
        torch.testing.assert_close(normalised, transforms.Normalize(mean, std)(plain))
        assert torch.equal(last, plain) and last.is_contiguous(memory_format=torch.channels_last)
        assert small.dtype == torch.uint8 and error(plain, small) <= 0.501
        assert torch.equal(small_last, small)


@pytest.mark.parametrize("scaled", [False, True])
def test_the_cache_gives_the_same_bytes(ask, folder, scaled):
    root = folder(
        {
            f"a/{kind}{i}.jpg": KINDS[kind](picture(150 + i, 131, i))
            for kind in KINDS
            for i in range(3)
        }
    )
    request = {
        "folder": root,
        "crop": "random",
        "flip": True,
        "size": 24,
        "epochs": 6,
        "scaled_decode": scaled,
    }
    plain, some, whole = ask(*(request | {"cache_bytes": budget} for budget in [0, 500_000, 10**9]))
    for cached in (some, whole):
        assert cached["skipped"] == []
        assert torch.equal(torch.stack(cached["epochs"]), torch.stack(plain["epochs"]))


def test_the_cache_keeps_to_its_budget(ask, folder):
    root = folder({f"a/{i}.png": encoded(picture(100, 100), "PNG") for i in range(10)})
    [reply] = ask(
        {"folder": root, "size": 4, "epochs": 2, "cache_bytes": 100_000, "vanishes": root}
    )
    assert [len(images) for images in reply["epochs"]] == [10, 3]


def test_scaled_decoding_is_close_but_not_the_default(ask):
    request = {"encoded": encoded(picture(1003, 751)), "count": 4, "size": 48, "crop": "random"}
    exact, scaled = (reply["images"] for reply in ask(request, request | {"scaled_decode": True}))
    assert 0 < (exact - scaled).abs().mean() * 255 < 1


def test_damage_is_an_error_whatever_the_crop(ask):
    whole = {
        kind: KINDS[kind](picture(300, 300)) for kind in ["jpeg", "progressive", "png", "webp"]
    }
    damaged = [data[: len(data) * 3 // 4] for data in whole.values()] + [
        data[: -23 if kind == "png" else -3] for kind, data in whole.items()
    ]
    for data in [whole["jpeg"], whole["png"]]:
        damaged.append(data[:-900] + data[-400:])
    damaged += [b"", b"<html>", whole["jpeg"][:20], whole["png"][:20], whole["webp"][:20]]
    options = {"count": 20, "crop": "random", "scale": (0.02, 0.05), "size": 8}
    for number, reply in enumerate(ask(*({"encoded": data} | options for data in damaged))):
        assert len(reply["skipped"]) == 20, number


def test_damage_after_the_first_epoch_is_an_error_too(ask, folder):
    data = encoded(picture(300, 300))
    root = folder({"a/1.jpg": data, "damaged": data[:-900] + bytes(500) + data[-400:]})
    options = {"crop": "random", "scale": (0.02, 0.05), "size": 8, "epochs": 9}
    [reply] = ask(
        {"folder": root, "replacement": f"{root}/damaged", "replaced": f"{root}/a/1.jpg"} | options
    )
    assert reply["kind"] == "changed" and "a/1.jpg" in reply["error"]


def test_harmless_oddities_of_real_files_load(ask):
    data = encoded(picture())
    odd = [
        data + b"trailer",
        data[:-2] + bytes(300) + data[-2:],
        data[:20] + b"junk between markers" + data[20:],
    ]
    clean, *others = ask(*({"encoded": version, "count": 1, "size": 9} for version in [data, *odd]))
    for reply in others:
        assert torch.equal(reply["images"], clean["images"])


def test_one_bad_picture_in_100_is_reported_by_its_path(ask, folder):
    root = folder({f"a/{i}.jpg": encoded(picture(9, 9)) for i in range(99)} | {"b/bad.jpg": b""})
    [reply] = ask({"folder": root, "size": 4})
    assert len(reply["images"]) == 99
    assert reply["skipped"] == [f"{root}/b/bad.jpg: it is an empty file"]


def test_the_pixel_limit_is_checked_from_the_header(ask):
    requests = [
        {"encoded": KINDS[kind](picture(20, 10)), "count": 1, "size": 2}
        for kind in ["jpeg", "png", "webp"]
    ]
    assert all(
        not reply["skipped"]
        for reply in ask(*(request | {"max_pixels": 200} for request in requests))
    )
    bomb = {"encoded": png_of(900_000, 900_000, 8, 0, []), "count": 1}
    for reply in ask(bomb, *(request | {"max_pixels": 199} for request in requests)):
        assert "more than max_pixels" in reply["skipped"][0]
