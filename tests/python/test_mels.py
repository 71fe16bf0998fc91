"""Log-mels against transformers' extractor for Whisper, and against torchaudio."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from sounds import sound, written


def assert_near(ours, expected, tolerance=1e-4):
    torch.testing.assert_close(ours, expected.float(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("bands", [80, 128])
def test_whispers_recipe(hear, bands):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(feature_size=bands)
    waves = [sound(seconds, seed=1)[:, 0] for seconds in (1.3, 0.02, 29.995, 31)]
    waves.append(np.zeros(800, np.float32))
    clips = [written(wave) for wave in waves]

    def features(some, **options):
        return extractor(some, sampling_rate=16000, return_tensors="pt", **options).input_features

    [batch] = hear(clips, mel={"whisper": bands}, seconds=30, pad=True, batch_size=5)["batches"]
    assert_near(batch, features(waves))
    [ragged] = hear(clips, mel={"whisper": bands}, batch_size=5)["batches"]
    for ours, wave, padded in zip(ragged, waves, batch, strict=True):
        [alone] = features([wave], padding="longest", truncation=False)
        assert_near(ours[:, : alone.size(1)], alone)
        if len(wave) < 30000:  # Padding has the value that Whisper gives to silence after the clip.
            silence = ours[:, alone.size(1) :]
            assert_near(silence, torch.full_like(silence, max(alone.max() - 2, -1.5)))
            assert_near(silence[:, -1], padded[:, -1], 0.2)


RECIPES = [
    {"n_mels": 64},
    {"n_mels": 80, "n_fft": 1024, "hop_length": 256, "f_min": 30.0, "f_max": 7600.0, "power": 1},
    {"n_mels": 40, "n_fft": 512, "win_length": 400, "hop_length": 160, "center": False},
    {"n_mels": 80, "n_fft": 480, "norm": "slaney", "mel_scale": "slaney", "top_db": 30.0},
    {"n_mels": 23, "n_fft": 551, "win_length": 440},
]


# torchaudio needs an older PyTorch, so it runs in the environment of the audio benchmark.
TORCHAUDIOS_PYTHON = Path(__file__).parents[2] / "build/env-audio/bin/python"
BY_TORCHAUDIO = """
import pickle, sys, torch, torchaudio.transforms as transforms
wave, top_db, power, options = pickle.load(sys.stdin.buffer)
mels = transforms.MelSpectrogram(power=power, **options).double()(torch.tensor(wave).double())
to_decibels = transforms.AmplitudeToDB("power" if power == 2 else "magnitude", top_db)
pickle.dump(to_decibels(mels).tolist(), sys.stdout.buffer)
"""


def by_torchaudio(wave, top_db=None, power=2, **options):
    if not TORCHAUDIOS_PYTHON.exists() or "HODCART_THOROUGH" not in os.environ:
        pytest.skip("it needs HODCART_THOROUGH, and a run of ./dev bench audio")
    request = pickle.dumps((wave.tolist(), top_db, power, options))
    reply = subprocess.check_output([TORCHAUDIOS_PYTHON, "-c", BY_TORCHAUDIO], input=request)
    return torch.tensor(pickle.loads(reply))


def by_stft(wave, n_mels, n_fft=400, top_db=None, power=2, center=True, **options):
    length = options.get("win_length", n_fft)
    window = torch.hann_window(length, dtype=torch.double)
    hop = options.get("hop_length", length // 2)
    bins = torch.stft(wave.double(), n_fft, hop, length, window, center, return_complex=True)
    filters = pytest.importorskip("transformers.audio_utils").mel_filter_bank(
        len(bins),
        n_mels,
        options.get("f_min", 0),
        options.get("f_max", 8000),
        16000,
        options.get("norm"),
        options.get("mel_scale", "htk"),
    )
    decibels = 20 / power * (torch.tensor(filters).T @ bins.abs() ** power).clamp_min(1e-10).log10()
    return decibels.clamp_min(decibels.max() - top_db) if top_db else decibels


@pytest.mark.parametrize("reference", [by_stft, by_torchaudio])
@pytest.mark.parametrize("recipe", RECIPES)
def test_torchaudios_options(hear, recipe, reference):
    wave = sound()[:, 0]
    expected = reference(torch.tensor(wave), **recipe)
    [[ours]] = hear([written(wave)], mel=recipe)["batches"]
    assert_near(ours / 10, expected / 10)  # As log10 of the power.


def test_masks_cover_whole_bands_and_times_of_the_clip_alone(hear):
    request = {"mel": {"whisper": 80}, "seconds": 2, "pad": True, "epochs": 60}
    clips = [written(sound(1))]
    [plain] = hear(clips, **request)["batches"][0]
    masks = {"frequency_masks": 1, "time_masks": 1, "max_share": 0.2}
    widths = []
    for [masked] in hear(clips, **request, **masks)["batches"]:
        assert torch.equal(masked[:, 100:], plain[:, 100:])
        changed = (masked != plain)[:, :100]
        bands, times = changed.all(1), changed.all(0)
        assert torch.equal(changed, bands[:, None] | times)
        assert ((masked[:, :100][changed] - plain[:, :100].mean()).abs() < 1e-5).all()
        widths.append((int(bands.sum()), int(times.sum())))
    max_bands, max_times = np.max(widths, 0)
    assert 23 < max_bands <= 27
    assert 16 < max_times <= 20
