"""Python's side of the trials on audio: 2 processes of one thread, without a DataLoader."""

import multiprocessing
from pathlib import Path
from time import perf_counter
from typing import Any

import soundfile
import soxr
import torch
import torchaudio
from serve import Measurements, Request, serve
from torchcodec.decoders import AudioDecoder

torch.set_num_threads(1)
TO_MEL = torchaudio.transforms.MelSpectrogram(
    hop_length=160, n_mels=80, norm="slaney", mel_scale="slaney"
)


def by_soundfile(path: Path) -> Any:
    samples, rate = soundfile.read(path, dtype="float32")
    if samples.ndim == 2:
        samples = (samples[:, 0] + samples[:, 1]) / 2  # NumPy's mean is slow on so short an axis.
    return torch.from_numpy(samples if rate == 16000 else soxr.resample(samples, rate, 16000))


def by_torchcodec(path: Path) -> Any:
    return AudioDecoder(path, sample_rate=16000, num_channels=1).get_all_samples().data[0]


def summed_levels(contender: str, paths: list[Path]) -> float:
    read = by_torchcodec if contender == "torchcodec" else by_soundfile
    total = 0.0
    for path in paths:
        logs = TO_MEL(read(path))[:, :-1].clamp_min_(1e-10).log10_()
        total += float(logs.clamp_min_(logs.max() - 8).add_(4).div_(4)[20, 500])
    return total


def audio_epoch(request: Request) -> Measurements:
    start = perf_counter()
    paths = sorted(Path(request["data"]).iterdir())
    parts = [(request["contender"], paths[first::2]) for first in range(2)]
    total = sum(POOL.starmap(summed_levels, parts))
    return {"rate": len(paths) / (perf_counter() - start), "mean_value": total / len(paths)}


with multiprocessing.get_context("fork").Pool(2) as POOL:
    serve({"audio_epoch": audio_epoch})
