"""The package beside C++ programs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import hodcart

SAMPLES = Path(__file__).parents[2] / "samples/python"


def are_equal(ours, theirs):
    return list(ours) == list(theirs) and all(torch.equal(ours[k], theirs[k]) for k in theirs)


def test_python_and_cpp_give_the_same_bytes_and_resume_each_other(build, tmp_path):
    random = np.random.default_rng(0)
    for i in range(18):
        (tmp_path / f"photos/{i % 2}").mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (30, 40, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"photos/{i % 2}/{i}.jpg")
    np.save(tmp_path / "tokens.npy", random.integers(0, 9, 200, np.uint16))

    def in_cpp(positions):
        torch.save(positions, tmp_path / "positions.pt")
        words = [build / "tests/twin", "photos", "tokens.npy", "positions.pt", "out.pt"]
        subprocess.run(words, cwd=tmp_path, check=True)
        return torch.load(tmp_path / "out.pt")

    steps = [hodcart.trivial_augment(), hodcart.random_erasing()]
    photos = hodcart.ImageFolder(
        tmp_path / "photos", size=16, crop="random_resized", flip=True, augment=steps
    )
    packed = hodcart.packed(hodcart.token_files(tmp_path / "tokens.npy", separator=0), length=8)
    options = {"batch_size": 4, "order": "shuffled", "seed": 7}
    loaders = {
        "photos": hodcart.Loader(photos, transform=hodcart.mixup_cutmix(classes=2), **options),
        "rows": hodcart.Loader(hodcart.mix([(packed, 1)]), **options),
    }
    whole = in_cpp(dict.fromkeys(loaders))
    states = {}
    for name, loader in loaders.items():
        assert len(whole[name]) == len(loader) > 3
        for batch, (tensors, position) in zip(loader.epoch(1), whole[name], strict=True):
            assert are_equal(batch, tensors) and batch.position() == position
        loader.load_state_dict(whole[name][0][1])
        assert are_equal(next(iter(loader)), whole[name][1][0])
        states[name] = loader.state_dict()
    for name, rest in in_cpp(states).items():
        assert all(are_equal(a[0], b[0]) for a, b in zip(rest, whole[name][2:], strict=True))


def test_a_python_process_feeds_a_cpp_trainer(build):
    name = f"fed-{os.getpid()}"
    with subprocess.Popen(
        [build / "samples/fed_trainer", name], stdout=subprocess.PIPE, text=True
    ) as trainer:
        try:
            subprocess.run([sys.executable, SAMPLES / "feeder.py", "--inbox", name], check=True)
            words = trainer.communicate(timeout=100)[0].split()
        finally:
            trainer.kill()
    assert trainer.returncode == 0 and words[0] == "470" and float(words[-1][:-1]) > 95
