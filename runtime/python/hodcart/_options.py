"""The keywords that the extension takes, for type checkers. C++ has their defaults and meanings."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
import torch

from . import _core
from ._records import Field, Sampler, Shard, SkippedExample


class MapStyle(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]
Array = torch.Tensor | np.ndarray[Any, Any]
Integers = Sequence[int] | Array
Reals = Sequence[float] | Array
Range = tuple[float, float]
Spread = float | Range
Names = Sequence[str]
Progress = Callable[[int, int], object] | bool | None
OnError = Literal["fail", "skip"]
Interpolation = Literal["nearest", "bilinear"]
FieldLike = Field | str | tuple[str, torch.dtype] | tuple[str, torch.dtype, Sequence[int]]


class LoaderOptions(TypedDict, total=False):
    batch_size: int
    order: Literal["sequential", "shuffled", "with_replacement", "block_shuffled", "streamed"]
    seed: int
    workers: int | None
    drop_last: bool
    shard: Shard | None
    prefetch: int | None
    prefetch_next_epoch: bool
    weights: Reals | None
    block_size: int
    blocks_mixed: int
    on_error: OnError
    max_skipped: int
    on_skip: Callable[[SkippedExample], object] | None
    pin_memory: bool
    device: torch.device | str | int | None
    sampler: "Sampler | _core.ClassSampler | None"
    allow_empty_batches: bool
    max_tokens: int | None
    transform: Callable[..., Mapping[str, Any] | None] | None
    lanes: int | None
    allocator: "_core.Allocator | None"


class ClassSamplerOptions(TypedDict, total=False):
    classes: int
    examples: int
    batches: int | None


class PassOptions(TypedDict, total=False):
    cache: Path | None
    version: str
    on_error: OnError
    max_skipped: int
    on_skip: Callable[[SkippedExample], object] | None
    progress: Progress
    workers: int | None


class MapOptions(TypedDict, total=False):
    version: str
    is_constant: bool
    keeps_lengths: bool
    reads_on_demand: bool


class SplitOptions(TypedDict, total=False):
    seed: int
    strata: Integers
    groups: Integers


class MixOptions(TypedDict, total=False):
    size: int | None
    seed: int
    changes: Sequence[tuple[int, Sequence[float]]]
    source_field: str


class PackOptions(TypedDict, total=False):
    length: int
    packing: Literal["chop", "whole"]
    padding: int
    tokens: str
    labels: str
    others: Names | None
    too_long: Literal["cut", "truncate", "drop"]


class TokenFileOptions(TypedDict, total=False):
    dtype: torch.dtype | None
    separator: int | None
    separator_begins: bool | None
    header_bytes: int | None


class TarShardOptions(TypedDict, total=False):
    index: Path
    progress: Progress
    cache_bytes: int | None
    dots_in_keys: bool | None
    numbers: Names


class TableOptions(TypedDict, total=False):
    columns: Names
    stack: Mapping[str, Names]
    dtypes: Mapping[str, torch.dtype]
    nulls: Mapping[str, float | str]
    classes: Mapping[str, Sequence[str | int]]
    cache_bytes: int | None
    text: Names
    delimiter: str | None
    decimal_point: str
    header_line: int | None
    names: Names
    quote: str | None
    escape: str | None
    padding: Mapping[str, float]
    keep_empty_rows: bool | None
    missing: Names
    thousands: str | None
    units: Names
    hash: Mapping[str, int]
    unknown: Mapping[str, int]
    ragged: Names
    lines: bool | None
    split: str


class ImageOptions(TypedDict, total=False):
    size: int | tuple[int, int]
    crop: Literal["none", "center", "random_resized", "random", "letterbox", "own_size"]
    flip: bool
    mean: Sequence[float]
    std: Sequence[float]
    dtype: torch.dtype
    channels_last: bool
    scale: Range
    ratio: Range
    center_fraction: float
    exif_orientation: bool
    scaled_decode: bool
    max_pixels: int
    cache_bytes: int
    channels: int
    vertical_flip: bool
    short_side: tuple[int, int]
    padding: int
    fill: tuple[int, int, int]
    mask_fill: int
    upright_targets: bool
    augment: Sequence["_core.Augment | Callable[..., torch.Tensor | None]"]


class ImageFolderOptions(ImageOptions, total=False):
    classes: Names
    extensions: Names


class ImageShardOptions(ImageOptions, total=False):
    picture: str
    label: str | None
    classes: Names
    shards: TarShardOptions


class ImageTargets(ImageOptions, total=False):
    mask: str
    boxes: str
    box_format: Literal["xyxy", "xywh"]
    labels: str
    points: str
    has_visibility: bool
    mirrored_points: Sequence[int] | None
    partners: Names


class MaskPairOptions(ImageOptions, total=False):
    names: Names
    picture_suffix: str
    mask_suffix: str


class CocoOptions(ImageOptions, total=False):
    classes: Names
    fractions: bool | None


class JitterOptions(TypedDict, total=False):
    brightness: Spread
    contrast: Spread
    saturation: Spread
    hue: Spread


class BlurOptions(TypedDict, total=False):
    kernel_size: int
    sigma: Range


class AffineOptions(TypedDict, total=False):
    degrees: Spread
    translate: Range
    scale: Range
    shear_x: Spread
    shear_y: Spread
    interpolation: Interpolation


class RandAugmentOptions(TypedDict, total=False):
    operations: int
    magnitude: int
    interpolation: Interpolation


class ErasingOptions(TypedDict, total=False):
    scale: Range
    ratio: Range


class MixupOptions(TypedDict, total=False):
    classes: int
    mixup_alpha: float
    cutmix_alpha: float
    smoothing: float
    probability: float
    image: str
    label: str


class MelOptions(TypedDict, total=False):
    n_mels: int
    n_fft: int
    win_length: int | None
    hop_length: int | None
    f_min: float
    f_max: float | None
    power: int
    center: bool
    slaney_norm: bool
    mel_scale: Literal["htk", "slaney"]
    log: Literal["none", "natural", "decibels", "whisper"]
    floor: float
    top_db: float | None
    drop_last_frame: bool


class SpecAugment(TypedDict, total=False):
    frequency_masks: int
    max_bands: int
    time_masks: int
    max_frames: int
    max_share: float


class AudioOptions(TypedDict, total=False):
    rate: int
    mel: MelOptions | None
    seconds: float | None
    window: Literal["first", "random"]
    pad: bool
    masks: SpecAugment
    max_seconds: float
    name: str


class TokenizeOptions(PassOptions, total=False):
    end_token: str | None


class LoadOptions(TypedDict, total=False):
    mmap: bool
    device: torch.device | str | int | None
    progress: Progress


class SaveOptions(TypedDict, total=False):
    format: (
        Literal[
            "torch", "torch_legacy", "torchscript", "t7", "t7_ascii", "safetensors", "npy", "npz"
        ]
        | None
    )
    metadata: Mapping[str, str]
    progress: Progress
    tensors_only: bool
