"""Geometry, pixel operations and mixing, against torchvision's transforms.v2."""

import collections
import io
import itertools

import numpy as np
import pytest
import torch
from pictures import check_same_distribution, encoded, picture
from PIL import Image, ImageOps
from tables import check_errors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as tv

IMAGE = picture(53, 38)
LEVELS = tv.pil_to_tensor(IMAGE)
X, Y = np.meshgrid(np.arange(53), np.arange(38))
PLACES = Image.fromarray(np.stack([X + 1, Y + 1, X * 0 + 255], 2).astype(np.uint8))


def request_for(*steps, image=IMAGE, **options):
    plain = {"encoded": encoded(image, "PNG"), "size": image.size[::-1], "bytes": True}
    return plain | {"augment": list(steps)} | options


def gap(ours, theirs):
    return (ours.int() - theirs.int()).abs()


def test_sizes_crops_and_channels(ask):
    grey = tv.pil_to_tensor(IMAGE.convert("L"))
    cases = [
        ({"size": (20, 31)}, tv.resize(LEVELS, [20, 31])),
        ({"size": (20, 31), "channels": 1}, tv.resize(grey, [20, 31])),
        ({"size": (21, 14), "crop": "center"}, tv.center_crop(tv.resize(LEVELS, [24]), [21, 14])),
        ({"crop": "own"}, LEVELS),
        ({"crop": "own", "short_side": (19, 19)}, tv.resize(LEVELS, [19])),
        (
            {"size": 40, "crop": "letterbox", "fill": (9, 8, 7)},
            tv.pad(tv.resize(LEVELS, [29, 40]), [0, 5, 0, 6], [9, 8, 7]),
        ),
    ]
    same = {"name": "jitter"}
    for ways in [
        {},
        {"channels_last": True},
        {"augment": [same]},
        {"augment": [same], "channels_last": True},
    ]:
        chosen = [
            case for case in cases if case[0].get("crop") != "own" or "channels_last" not in ways
        ]
        as_bytes = [request_for(**options) | ways for options, _ in chosen]
        normalised = [request | {"mean": [0.5] * 3, "std": [0.25] * 3} for request in as_bytes]
        for request in normalised:
            del request["bytes"]
        for (options, theirs), small, large in zip(
            chosen, ask(*as_bytes), ask(*normalised), strict=True
        ):
            assert gap(small["images"][0], theirs).max() <= 1, options
            assert ((large["images"][0] * 0.25 + 0.5) * 255 - theirs).abs().max() <= 2, options


@pytest.mark.parametrize("channels", [1, 3])
def test_each_pixel_operation_is_within_two_levels(ask, channels):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (38, 53, 3), np.uint8))
    image.paste(IMAGE.convert("L").crop((0, 0, 9, 9)))
    image = image if channels == 3 else image.convert("L")
    levels = tv.pil_to_tensor(image)
    cases = [({"name": "grey"}, tv.rgb_to_grayscale(levels, channels))]
    for name, factor in itertools.product(["brightness", "contrast", "saturation"], [0, 0.37, 1.9]):
        cases.append(
            (
                {"name": "jitter", name: (factor, factor)},
                getattr(tv, f"adjust_{name}")(levels, factor),
            )
        )
    for shift in [-0.5, -0.13, 0.02, 0.4]:
        cases.append(({"name": "jitter", "hue": (shift, shift)}, tv.adjust_hue(levels, shift)))
    for size, sigma in [(1, 1), (3, 0.1), (5, 3), (23, 0.7), (23, 2), (75, 20)]:
        cases.append(
            (
                {"name": "blur", "kernel_size": size, "sigma": (sigma, sigma)},
                tv.gaussian_blur(levels, size, sigma),
            )
        )
    replies = ask(*(request_for(step, image=image, channels=channels) for step, _ in cases))
    for (step, theirs), reply in zip(cases, replies, strict=True):
        assert gap(reply["images"][0], theirs).max() <= 2, step


def test_warps_agree_but_for_edge_pixels(ask):
    cases = []
    for way in [InterpolationMode.NEAREST, InterpolationMode.BILINEAR]:
        extra = {"bilinear": True} if way == InterpolationMode.BILINEAR else {}
        for angle in [-100, 17]:
            cases.append(
                (
                    {"name": "rotation", "degrees": (angle, angle)} | extra,
                    lambda x, a=angle, w=way: tv.rotate(x, a, w),
                )
            )
            step = {
                "name": "affine",
                "degrees": (angle, angle),
                "scale": (1.3, 1.3),
                "shear_x": (21, 21),
                "shear_y": (-8, -8),
            }
            cases.append(
                (step | extra, lambda x, a=angle, w=way: tv.affine(x, a, [0, 0], 1.3, [21, -8], w))
            )
    for (step, warp), reply in zip(
        cases, ask(*(request_for(step) for step, _ in cases)), strict=True
    ):
        assert (gap(reply["images"][0], warp(LEVELS)) > 1).float().mean() < 0.002, step


def outcomes_of(policy, magnitudes, levels):
    """Each picture that one of a policy's operations can give, and that operation's chance."""
    outcomes = []
    for name, (values_of, is_signed) in policy._AUGMENTATION_SPACE.items():
        values = values_of(31, *levels.shape[1:])
        values = [0.0] if values is None else [float(values[m]) for m in magnitudes]
        values += [-value for value in values] if is_signed else []
        for value in values:
            result = policy._apply_image_or_video_transform(
                levels, name, value, policy.interpolation, policy._fill
            )
            outcomes.append((name, result))
    return outcomes


@pytest.mark.parametrize(
    ("step", "policy", "magnitudes"),
    [
        (
            {"name": "trivial", "bilinear": True},
            v2.TrivialAugmentWide(31, InterpolationMode.BILINEAR),
            range(31),
        ),
        ({"name": "rand", "operations": 1, "magnitude": 13}, v2.RandAugment(1, 13), [13]),
    ],
)
def test_policies_give_torchvisions_operations_as_often(ask, step, policy, magnitudes):
    levels = LEVELS // 2 + 90
    outcomes = outcomes_of(policy, magnitudes, levels)
    pictures = torch.stack([result for _, result in outcomes]).flatten(1).float()
    [reply] = ask(request_for(step, image=tv.to_pil_image(levels), count=2000))
    torch.manual_seed(0)
    theirs = torch.stack([policy(levels) for _ in range(2000)])
    choices = [
        torch.cdist(images.flatten(1).float(), pictures).argmin(1)
        for images in (reply["images"], theirs)
    ]
    for ours, choice in zip(reply["images"], choices[0], strict=True):
        name, result = outcomes[choice]
        ties = 0.06 if name.startswith(("Shear", "Rotate")) and "bilinear" not in step else 0
        assert (gap(ours, result) > 2).float().mean() <= ties, name
    check_same_distribution(*choices)
    counts = [collections.Counter(outcomes[i][0] for i in chosen.tolist()) for chosen in choices]
    assert all(abs(counts[0][name] - counts[1][name]) < 60 for name, _ in outcomes)


def test_random_choices_have_torchvisions_distributions(ask):
    def spots(images):
        return images[:, :, [2, 9, 19], [3, 22, 11]].flatten(1).T

    def holes(images):
        is_gone = images[:, 2] == 0
        return [
            is_gone.any(1).sum(1),
            is_gone.any(2).sum(1),
            is_gone.any(1).byte().argmax(1),
            is_gone.any(2).byte().argmax(1),
        ]

    def coarse(images):
        return spots(images) // 8

    jitter = {"brightness": 0.4, "contrast": 1.2, "saturation": 0.5, "hue": 0.2}
    affine = {"degrees": 30, "translate": (0.1, 0.3), "scale": (0.7, 1.4)}
    flips = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()])
    scaled = v2.Compose([v2.RandomResize(15, 60), v2.RandomCrop(24, 3, pad_if_needed=True)])
    cases = [
        (request_for({"name": "jitter"} | jitter), IMAGE, v2.ColorJitter(**jitter), coarse),
        (request_for({"name": "grey", "p": 0.3}), IMAGE, v2.RandomGrayscale(0.3), spots),
        (
            request_for({"name": "blur", "kernel_size": 9, "sigma": (0.1, 2)}),
            IMAGE,
            v2.GaussianBlur(9),
            spots,
        ),
        (
            request_for({"name": "erasing", "p": 0.8}, image=PLACES),
            PLACES,
            v2.RandomErasing(0.8),
            holes,
        ),
        (
            request_for({"name": "affine", "shear_x": 20} | affine, image=PLACES),
            PLACES,
            v2.RandomAffine(shear=20, **affine),
            spots,
        ),
        (request_for(image=PLACES, flip=True, vertical_flip=True), PLACES, flips, spots),
        (
            request_for(image=PLACES, crop="scaled", size=24, short_side=(15, 60), padding=3),
            PLACES,
            scaled,
            spots,
        ),
    ]
    torch.manual_seed(0)
    for (_, image, transform, measures), reply in zip(
        cases, ask(*(case[0] | {"count": 1500} for case in cases)), strict=True
    ):
        levels = tv.pil_to_tensor(image)
        theirs = torch.stack([transform(levels) for _ in range(1500)])
        for a, b in zip(measures(reply["images"]), measures(theirs), strict=True):
            check_same_distribution(a, b)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("sides", [(32, 32), (37, 150), (140, 7), (1, 9)])
def test_a_padded_crop_is_a_window_of_the_padded_image(ask, sides, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(picture(*sides), "PNG", exif=exif)
    levels = tv.pil_to_tensor(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    height, width = levels.shape[1:]
    padded = tv.pad(levels, [2], [9, 80, 200])
    windows = [tv.crop(padded, y, x, height, width) for y in range(5) for x in range(5)]
    windows = torch.stack(windows + [window.flip(2) for window in windows])

    recipe = {"encoded": data, "size": (height, width), "crop": "scaled", "padding": 2}
    recipe |= {"fill": (9, 80, 200), "flip": True, "count": 40}
    for layout in [{}, {"channels_last": True}]:
        small, large = ask(
            recipe | layout | {"bytes": True},
            recipe | layout | {"mean": [0.5] * 3, "std": [0.25] * 3},
        )
        matches = (small["images"][:, None] == windows).flatten(2).all(2)
        assert matches.any(1).all() and matches.any(0).sum() > 10
        torch.testing.assert_close(large["images"], (small["images"] / 255 - 0.5) / 0.25)


def test_erasing_is_zero_after_normalising_and_own_steps_run_in_order(ask):
    erased = request_for({"name": "erasing"}, mean=[0.3] * 3, std=[0.2] * 3, count=9)
    del erased["bytes"]
    half = {"name": "jitter", "brightness": (0.5, 0.5)}
    square = IMAGE.crop((0, 0, 20, 20))
    zeros, own, turned, reshaped = ask(
        erased,
        request_for(half, {"name": "invert"}),
        request_for({"name": "turn"}, image=square),
        request_for({"name": "turn"}),
    )
    assert ((zeros["images"] == 0).all(1).sum((1, 2)) > 20).all()
    assert torch.equal(own["images"][0], 255 - LEVELS // 2)
    assert torch.equal(turned["images"][0], tv.pil_to_tensor(square).transpose(1, 2))
    assert "must leave the image as uint8" in reshaped["skipped"][0]


def test_a_seed_gives_the_same_bytes_at_any_number_of_workers(ask):
    steps = [{"name": name} for name in ["trivial", "rand", "erasing"]] + [
        {"name": "jitter", "hue": 0.1}
    ]
    request = request_for(
        *steps, crop="random", size=(17, 24), flip=True, count=40, batch_size=8, mixup=(0.2, 1, 0.1)
    )
    first, *others = ask(*(request | {"workers": workers} for workers in [0, 1, 5]))
    for reply in others:
        torch.testing.assert_close(reply["batches"], first["batches"], rtol=0, atol=0)


def test_the_released_options_give_the_crops_that_they_gave(ask):
    [reply] = ask(request_for(image=PLACES, crop="random", size=6, flip=True, count=6))
    corners = reply["images"][:, :2, [0, -1], [0, -1]].flatten(1).tolist()
    assert corners == [
        [36, 51, 6, 23],
        [34, 15, 13, 29],
        [7, 26, 15, 34],
        [36, 6, 6, 31],
        [6, 39, 5, 30],
        [6, 30, 5, 27],
    ]


@pytest.mark.parametrize("layout", [{}, {"channels_last": True}, {"bytes": True}])
def test_mixup_and_cutmix(ask, layout):
    request = {
        "encoded": encoded(IMAGE, "PNG"),
        "size": (48, 40),
        "crop": "random",
        "count": 1801,
        "batch_size": 3,
    } | layout
    plain, mixed, cut, either = (
        reply["batches"]
        for reply in ask(
            request, *(request | {"mixup": m} for m in [(0.4, 0, 0.1), (0, 1, 0), (9e5, 9e5, 0)])
        )
    )
    shares = [], []
    for before, mix, patched in zip(plain[:-1], mixed, cut, strict=False):
        images, hot = before["image"].float(), torch.eye(5)[before["label"]]
        share = (mix["label"][0, before["label"][0]] - 0.02) / 0.9
        blend = images * share + images.roll(1, 0) * (1 - share)
        torch.testing.assert_close(
            mix["image"].float(), blend, rtol=0, atol=0.51 if "bytes" in layout else 1e-5
        )
        torch.testing.assert_close(
            mix["label"], (hot * share + hot.roll(1, 0) * (1 - share)) * 0.9 + 0.02
        )
        is_kept = (patched["image"] == before["image"]).all(1).all(0)
        assert torch.equal(
            patched["image"].float(), torch.where(is_kept, images, images.roll(1, 0))
        )
        kept = is_kept.float().mean()
        torch.testing.assert_close(patched["label"], hot * kept + hot.roll(1, 0) * (1 - kept))
        shares[0].append(share)
        shares[1].append(kept)
    torch.manual_seed(0)
    check_same_distribution(shares[0], torch.distributions.Beta(0.4, 0.4).sample([2000]))
    cutter = v2.CutMix(num_classes=2)
    check_same_distribution(
        shares[1],
        [cutter(torch.zeros(2, 1, 48, 40), torch.arange(2))[1][0, 0] for _ in range(2000)],
    )
    assert 240 < sum(abs(batch["label"][0].max() - 0.5) < 0.01 for batch in either) < 380
    assert mixed[-1]["label"].sum() == pytest.approx(1)


def test_bad_options_say_what_is_wrong(ask):
    cases = {
        "probability is 0 to 1": request_for({"name": "grey", "p": 2}),
        "hue is a low and then": request_for({"name": "jitter", "hue": 0.6}),
        "kernel_size is odd": request_for({"name": "blur", "kernel_size": 4, "sigma": (1, 1)}),
        "magnitude from 0 to 30": request_for({"name": "rand", "magnitude": 31}),
        "1 or 3 channels": request_for(channels=2),
        "short_side applies only": request_for(short_side=(1, 2)),
        "padding applies only": request_for(padding=1),
        "but a label is 4": request_for(count=5, mixup=(1, 1, 0), class_count=4),
    }
    check_errors(ask, list(cases.items()))
