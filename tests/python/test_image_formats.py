"""The less usual files, against Pillow."""

import io
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
import torch
from pictures import encoded, levels_of, picture, with_alpha
from PIL import Image, ImageOps

IMAGE = picture(37, 21)


def decoded(ask, files, **options):
    """Each file's levels, or its error."""
    replies = ask(*({"encoded": data, "crop": "own", "bytes": True} | options for data in files))
    return [r["skipped"][0] if r["skipped"] else r["images"][0].float() for r in replies]


def pillows(data):
    return levels_of(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


def check_as_pillow(ask, files, tolerance=1):
    for number, (data, ours) in enumerate(zip(files, decoded(ask, files), strict=True)):
        assert isinstance(ours, torch.Tensor), (number, ours)
        assert (ours - pillows(data)).abs().max() <= tolerance, number


def bmp_of(width, height, bits, compression, table, pixels):
    colours = len(table) // 4 if bits <= 8 else 0
    info = struct.pack("<IiiHHI5I", 40, width, height, 1, bits, compression, 0, 0, 0, colours, 0)
    return b"BM" + struct.pack("<3I", 0, 0, 54 + len(table)) + info + table + pixels


def test_other_formats_whole_and_cut(ask):
    modes = {
        "BMP": "1 L P RGB RGBA",
        "PPM": "1 L RGB",
        "GIF": "L P",
        "TIFF": "1 L LA P RGB RGBA CMYK",
    }
    files = [
        encoded(with_alpha(IMAGE).convert("RGB" if mode in "1P" else "RGBA").convert(mode), form)
        for form in modes
        for mode in modes[form].split()
    ]
    palette = bytes(range(16))
    files += [
        encoded(IMAGE, "GIF", interlace=True, transparency=3),
        bmp_of(2, -2, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), bytes(range(90, 250, 20))),
        bmp_of(5, 2, 8, 1, palette, b"\2\1\0\3\3\2\1\0\0\0\5\2"),
        bmp_of(4, 1, 4, 2, palette, b"\4\x13"),
        b"P6 1 2 1000\n" + struct.pack(">6H", 0, 1000, 500, 3, 999, 250),
    ]
    check_as_pillow(ask, files)
    for number, ours in enumerate(
        decoded(ask, [data[: -max(len(data) // 9, 1)] for data in files])
    ):
        assert "cut short" in str(ours), number
    packed = [
        encoded(IMAGE, "TIFF", compression=way) for way in ["packbits", "tiff_deflate", "jpeg"]
    ]
    fax = encoded(IMAGE.convert("1"), "TIFF", compression="group4")
    frames = encoded(IMAGE, "GIF", save_all=True, append_images=[ImageOps.invert(IMAGE)])
    texts = [b"P1\n# a note\n3 1\n010", b"P2 2 1 9\n9 4\n", b"P3\n1 1\n255\n1 2 3"]
    check_as_pillow(ask, [*packed, fax, frames, *texts])
    assert "kind of TIFF" in decoded(ask, [encoded(IMAGE.convert("F"), "TIFF")])[0]


@pytest.mark.skipif(not shutil.which("cjpeg"), reason="lossless JPEG needs libjpeg-turbo 3")
def test_lossless_jpeg_and_a_very_wide_png(ask):
    def lossless(image, *options):
        return subprocess.run(
            ["cjpeg", "-lossless", "4", *options],
            input=encoded(image, "PPM"),
            capture_output=True,
            check=True,
        ).stdout

    grey = IMAGE.convert("L")
    files = [
        lossless(IMAGE),
        lossless(grey),
        lossless(IMAGE, "-precision", "12"),
        lossless(grey, "-precision", "16"),
    ]
    for ours, image in zip(decoded(ask, files, scaled_decode=True), [IMAGE, grey] * 2, strict=True):
        assert torch.equal(ours, levels_of(image.convert("RGB")))
    wide = encoded(Image.new("L", (1_000_001, 1), 77), "PNG")
    assert decoded(ask, [wide], crop="none", size=2)[0].unique().tolist() == [77]


def test_orientation_is_found_where_pillow_finds_it(ask):
    exif = Image.Exif()
    exif[0x112] = 6
    block, png = exif.tobytes(), encoded(IMAGE, "PNG")
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'
    element = b"<tiff:Orientation>3</tiff:Orientation>"
    profile = b"\nexif\n%8d\n%s\n" % (len(block), block.hex("\n", -9).encode())

    def png_with(kind, data, at=33):
        return (
            png[:at]
            + struct.pack(">I", len(data))
            + kind
            + data
            + struct.pack(">I", zlib.crc32(kind + data))
            + png[at:]
        )

    files = [
        encoded(IMAGE, xmp=xmp),
        encoded(IMAGE, xmp=element),
        encoded(IMAGE, xmp=xmp, exif=block),
        encoded(IMAGE, "WEBP", xmp=xmp),
        png_with(b"eXIf", block),
        png_with(b"eXIf", block[6:], -12),
        png_with(b"tEXt", b"Raw profile type exif\0" + profile),
        png_with(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile), -12),
        png_with(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp),
        png_with(b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(element)),
        *(encoded(IMAGE, "TIFF", compression="tiff_lzw", tiffinfo={274: n}) for n in range(2, 9)),
    ]
    check_as_pillow(ask, files)
    assert not any(torch.equal(pillows(data), levels_of(IMAGE)) for data in files)


def test_an_odd_ending_is_accepted_only_with_every_pixel(ask):
    draw = np.random.default_rng(0)
    whole, cut = [], []
    for seed in range(12):
        jpeg = encoded(picture(64, 48, seed), progressive=seed % 3 == 0, optimize=seed % 2 == 0)
        body, end = jpeg[:-2], jpeg[-2:]
        junk = bytes(draw.integers(0, 255, 24 + 40 * seed, np.uint8))
        endings = [
            b"",
            bytes(600),
            junk,
            junk + end,
            bytes(99) + end,
            b"\xff" * 99,
            b"U" * 30 + end,
        ]
        whole += [(body + ending, jpeg) for ending in endings]
        cut += [body[:-40] + ending for ending in [b"", end, bytes(9000), bytes(9000) + end]]
    png = encoded(IMAGE, "PNG")
    whole += [(png[:-12], png), (png[:-5], png), (png[:-12] + bytes(40), png)]
    for number, (ours, (_, plain)) in enumerate(
        zip(decoded(ask, [pair[0] for pair in whole]), whole, strict=True)
    ):
        assert isinstance(ours, torch.Tensor) and torch.equal(ours, pillows(plain)), number
    assert all(isinstance(ours, str) for ours in decoded(ask, cut))


def test_a_jpeg_without_its_later_scans_is_an_error(ask):
    jpeg = encoded(picture(), progressive=True)
    scans = [at for at in range(len(jpeg)) if jpeg.startswith(b"\xff\xda", at)]
    assert len(scans) == 10
    for ours in decoded(ask, [jpeg[:at] + end for at in scans[1:] for end in [b"", b"\xff\xd9"]]):
        assert "cut short" in str(ours)


def test_damage_never_crashes_a_decoder(ask):
    draw = np.random.default_rng(1)
    small = picture(9, 7)
    seeds = [encoded(small, form) for form in ["BMP", "GIF", "PPM", "TIFF", "JPEG", "PNG"]]
    seeds += [
        encoded(small.convert("P"), "BMP"),
        bmp_of(5, 2, 8, 1, bytes(16), b"\2\1\0\2\1\0\0\3\3\2\1\0\0\1"),
    ]
    files = []
    for seed in seeds * 150:
        data = np.frombuffer(seed, np.uint8).copy()
        data[draw.integers(0, len(data), 3) % (draw.choice([60, 9999]))] = draw.choice(
            [0, 1, 2, 128, 255], 3
        )
        files.append(data.tobytes())
    kinds = {type(result) for result in decoded(ask, files, crop="none", size=3, max_pixels=10_000)}
    assert kinds == {str, torch.Tensor}
