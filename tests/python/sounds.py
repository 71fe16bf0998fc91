"""Clips for the tests, as libsndfile writes them."""

import io

import numpy as np
import soundfile

FORMATS = {
    "wav": ("WAV", "PCM_16"),
    "wav24": ("WAVEX", "PCM_24"),
    "float": ("WAV", "FLOAT"),
    "ulaw": ("WAV", "ULAW"),
    "flac": ("FLAC", "PCM_16"),
    "ogg": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
}


def sound(seconds=1.3, rate=16000, channels=1, seed=0):
    """Tones that glide, swell and fade, over a little noise."""
    draw = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate))[:, None] / rate
    tones = sum(
        np.sin(2 * np.pi * (draw.uniform(80, 3000, channels) + 40 * time) * time) for _ in range(4)
    )
    noise = draw.normal(0, 0.02, (len(time), channels))
    return (0.15 * np.sin(5 * time) ** 2 * tones + noise).astype(np.float32)


def written(samples, kind="float", rate=16000, **options):
    file = io.BytesIO()
    container, subtype = FORMATS[kind]
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return file.getvalue()


def mono(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].mean(1)
