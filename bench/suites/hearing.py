"""The loader, over audio."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import inputs
import numpy as np
import soundfile
import soxr
from harness import ROOT, Arena, Contender
from results import Row, Target


def speech(extension: str, rate: int, channels: int, count: int) -> Path:
    """Clips of 10 s: words that espeak-ng says, over faint noise."""

    def write(folder: Path) -> None:
        spoken = inputs.made(
            "words", lambda path: subprocess.run([ROOT / "scripts/speak-words", path], check=True)
        )
        words = [
            soxr.resample(*soundfile.read(path), rate) for path in sorted(spoken.glob("*.wav"))
        ]
        draw = np.random.default_rng(0)
        folder.mkdir(exist_ok=True)
        for number in range(count):
            said = np.concatenate([words[i] for i in draw.integers(len(words), size=30)])
            noise = draw.normal(0, 0.003, (10 * rate, channels))
            clip = 0.7 * said[: 10 * rate, None] + noise
            soundfile.write(folder / f"{number}.{extension}", clip, rate)

    return inputs.made(f"speech-{rate}-{extension}", write)


def audio(arena: Arena) -> Iterator[Row]:
    command = inputs.peer_in("audio", "peer_audio.py")
    peers = ["soundfile, torchaudio", "torchcodec"]
    contenders = [Contender("hodcart"), *(Contender(name, command) for name in peers)]
    for name, data, bound in [
        ("FLAC to log-mel", speech("flac", 16000, 1, 400), 2),
        ("MP3, resampled, to log-mel", speech("mp3", 44100, 2, 120), 1.3),
        ("WAV of 48 kHz to log-mel", speech("wav", 48000, 1, 120), 1),
        ("Vorbis to log-mel", speech("ogg", 16000, 1, 120), 1),
    ]:
        contest = arena.contest("audio_epoch", contenders, 7, data=data)
        contest.require_agreement("mean_value", 0.1)  # torchcodec's mono is 1.41 times the mean.
        yield contest.row(name, "rate", "clips/s", Target(bound, peers))
