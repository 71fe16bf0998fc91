"""Pictures for the tests, and what Pillow makes of them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps
from torchvision import transforms

SHAPES = [(97, 61), (1, 1), (3, 400), (640, 2), (33, 33), (500, 375)]


def picture(width=97, height=61, seed=0):
    """Smooth colours with sharp noise on top, so that a shift of one pixel shows."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 200, (5, 7, 3), dtype=np.uint8))
    noise = random.integers(0, 56, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(
        np.asarray(coarse.resize((width, height), Image.BICUBIC)).clip(0, 199) + noise
    )


def encoded(image, form="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def with_alpha(image):
    image = image.copy()
    image.putalpha(picture(*image.size, seed=9).convert("L"))
    return image


def png_of(width, height, depth, interlace, rows):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


def interlaced_png(image):
    pixels = np.asarray(image)
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row for y, x, dy, dx in passes for row in pixels[y::dy, x::dx] if row.size]
    return png_of(*image.size, 8, 1, rows)


KINDS = {
    "jpeg": encoded,
    "jpeg444": lambda image: encoded(image, subsampling=0, quality=95),
    "jpeg422": lambda image: encoded(image, subsampling=1, restart_marker_blocks=3),
    "progressive": lambda image: encoded(image, progressive=True),
    "grey": lambda image: encoded(image.convert("L")),
    "cmyk": lambda image: encoded(Image.merge("CMYK", with_alpha(image).split())),
    "png": lambda image: encoded(image, "PNG"),
    "interlaced": interlaced_png,
    "deep": lambda image: png_of(
        *image.size, 16, 0, (np.asarray(image).astype("u2") * 257).astype(">u2")
    ),
    "palette": lambda image: encoded(image.quantize(16), "PNG", transparency=3),
    "alpha": lambda image: encoded(with_alpha(image), "PNG"),
    "grey_alpha": lambda image: encoded(with_alpha(image.convert("L")), "PNG"),
    "one_bit": lambda image: encoded(image.convert("1"), "PNG"),
    "webp": lambda image: encoded(image, "WEBP"),
    "webp_alpha": lambda image: encoded(with_alpha(image), "WEBP", lossless=True),
    "bmp": lambda image: encoded(image, "BMP"),
    "gif": lambda image: encoded(image, "GIF"),
    "ppm": lambda image: encoded(image, "PPM"),
    "tiff": lambda image: encoded(image, "TIFF", compression="tiff_lzw"),
    "animated": lambda image: encoded(
        image, "WEBP", save_all=True, append_images=[ImageOps.invert(image)]
    ),
}


def reference(data, crop, size):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    if crop == "center":
        image = transforms.CenterCrop(size)(transforms.Resize(round(size / 0.875))(image))
    return levels_of(image.resize((size, size), Image.BILINEAR))


def levels_of(image):
    return transforms.functional.pil_to_tensor(image).float()


def error(ours, levels):
    return (ours * 255 - levels).abs().max().item()


def check_same_distribution(ours, theirs):
    """By Kolmogorov and Smirnov's bound at a level of 0.0002."""
    ours, theirs = np.sort(np.asarray(ours)), np.sort(np.asarray(theirs))
    points = np.concatenate([ours, theirs])
    shares = [np.searchsorted(sample, points, "right") / len(sample) for sample in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 2.15 * (1 / len(ours) + 1 / len(theirs)) ** 0.5
