"""The samples, run as their users run them, on made-up data."""

import gzip
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

EXAMPLES = 1001


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files in Fashion-MNIST's layout, where the class is the height of a bright line."""
    folder = tmp_path_factory.mktemp("fashion")
    random = np.random.default_rng(0)
    for part, count in [("train", EXAMPLES), ("t10k", 200)]:
        labels = random.integers(0, 10, count, dtype=np.uint8)
        images = random.integers(0, 128, (count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 2 * labels] = 255
        images = struct.pack(">4I", 0x803, count, 28, 28) + images.tobytes()
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, count) + labels.tobytes()
        )
    return folder


@pytest.fixture
def sample(build):
    def words(name, *args):
        if not (build / "samples" / name).exists():
            pytest.skip(f"{name} was not built")
        return [str(word) for word in (build / "samples" / name, *args)]

    return words


def run(words, status=0):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def accuracy(done):
    return float(re.fullmatch(r".* accuracy (\d+\.\d)%", done.stdout.splitlines()[-1])[1])


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def finished_steps(folder):
    """The folders of the steps that every rank finished, from the oldest."""
    return [
        step
        for step in sorted(folder.glob("step-*"))
        if all((step / f"rank-{rank}.pt").exists() for rank in range(int(step.name.split("-")[3])))
    ]


def last_state(folder):
    return torch.load(finished_steps(folder)[-1] / "state.pt")


def test_workers_change_the_callers_tensor(sample):
    assert run(sample("in_place")).stdout == "6000 = 6000\n"


def test_a_killed_and_resumed_run_ends_with_the_same_bits(sample, data, tmp_path):
    def trainer(name, *args):
        options = "--dropout", 0.3, "--halve-every", 17, "--checkpoint", tmp_path / name
        return sample("fashion_mnist", "--data", data, *options, *args)

    # Checkpoints come every 3 of an epoch's 8 steps. A kill that leaves one at its end is repeated.
    position = {"next": EXAMPLES}
    while position["next"] == EXAMPLES:
        shutil.rmtree(tmp_path / "killed", ignore_errors=True)
        with subprocess.Popen(
            trainer("killed", "--epochs", 10**6, "--every", 3), stdout=subprocess.DEVNULL
        ) as process:
            wait_for(lambda: finished_steps(tmp_path / "killed"))
            time.sleep(0.03)
            process.send_signal(signal.SIGKILL)
        position = last_state(tmp_path / "killed")["position"]

    epochs = position["epoch"] + 3
    run(trainer("killed", "--epochs", epochs, "--resume", "--workers", 3))
    whole = run(trainer("whole", "--epochs", epochs, "--workers", 0))
    resumed, uninterrupted = (last_state(tmp_path / name)["model"] for name in ["killed", "whole"])
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)
    assert accuracy(whole) > 90
    assert "examples a second" in whole.stdout and "\r" not in whole.stdout


def test_ctrl_c_saves_a_checkpoint_and_exits(sample, data, tmp_path):
    words = sample(
        "fashion_mnist",
        "--data",
        data,
        "--checkpoint",
        tmp_path / "run",
        "--epochs",
        10**6,
        "--every",
        10**9,
    )
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert last_state(tmp_path / "run")["position"]["next"] > 0


def test_missing_and_cut_data_files_are_named(sample, data, tmp_path):
    assert "zalandoresearch" in run(sample("fashion_mnist", "--data", tmp_path), status=1).stderr
    shutil.copytree(data, tmp_path / "cut")
    path = tmp_path / "cut/train-images-idx3-ubyte.gz"
    for size in [path.stat().st_size - 4, 5000]:
        os.truncate(path, size)
        assert (
            f"{path}: it is cut short"
            in run(sample("fashion_mnist", "--data", path.parent), status=1).stderr
        )


def test_ranks_agree_and_resume_on_another_number_of_them(sample, data, tmp_path):
    def train(ranks, name, *args):
        words = sample("data_parallel", "--data", data, "--epochs", 1, "--report", tmp_path / name)
        run(["mpirun", "-n", ranks, *words, "--checkpoint", tmp_path / name, *args])
        return [torch.load(tmp_path / f"{name}{rank}.pt") for rank in range(ranks)]

    [alone] = train(1, "alone", "--batch-size", 144, "--no-batch-norm", "--dropout", 0)
    first, second = train(2, "pair", "--batch-size", 72, "--no-batch-norm", "--dropout", 0)
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)
    torch.testing.assert_close(first["model"], alone["model"], rtol=0, atol=1e-4)

    # 1,001 examples would leave a last step of one row and none.
    first, second = train(2, "normed", "--batch-size", 10)
    assert [len(report["seen"][-1]) for report in (first, second)] == [6, 5]
    assert first["model"]["norm.running_var"].isfinite().all()
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)

    reports = train(2, "moved", "--stop-after", 3)
    reports += train(3, "moved", "--resume", "--batch-size", 7)
    assert sorted(i for report in reports for batch in report["seen"] for i in batch) == list(
        range(EXAMPLES)
    )


def ranks_under(process):
    """The launcher's descendants that are the trainer."""
    lists = Path(f"/proc/{process}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    if children:
        return [rank for child in children for rank in ranks_under(child)]
    return [process]


def test_ranks_with_dropout_that_are_killed_30_times_end_as_if_unbroken(sample, data, tmp_path):
    def trainer(name, *args):
        options = "--data", data, "--batch-size", 16, "--dropout", 0.3, "--resume", *args
        return [
            "mpirun",
            "-n",
            "2",
            *sample("data_parallel", *options, "--checkpoint", tmp_path / name),
        ]

    folder, random, cut_saves = tmp_path / "killed", np.random.default_rng(0), 0
    for _ in range(30):
        before = set(folder.glob("step-*"))
        words = trainer("killed", "--epochs", 10**6, "--every", random.integers(1, 4))
        with subprocess.Popen(
            words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as launcher:
            # A new folder means that a save has just begun.
            wait_for(lambda before=before: set(folder.glob("step-*")) - before)
            ranks = ranks_under(launcher.pid)
            time.sleep(random.choice([0, 0.05]) * random.random())
            os.kill(ranks[random.integers(2)], signal.SIGKILL)  # The launcher kills the other.
        cut_saves += max(folder.glob("step-*")) not in finished_steps(folder)
    assert cut_saves > 0

    epochs = last_state(folder)["position"]["epoch"] + 2
    run(trainer("killed", "--epochs", epochs))
    run(trainer("whole", "--epochs", epochs))
    resumed, whole = last_state(folder), last_state(tmp_path / "whole")
    torch.testing.assert_close(resumed["model"], whole["model"], rtol=0, atol=0)
    assert all(torch.load(file) for file in folder.glob("step-*/*.pt"))
    assert len(list(folder.glob("step-*"))) == 2


def test_workers_that_share_weights_learn(sample, data):
    assert (
        accuracy(run(sample("shared_weights", "--data", data, "--workers", 3, "--epochs", 4))) > 90
    )


def test_the_server_serves_a_trained_checkpoint(sample, data, tmp_path):
    run(sample("fashion_mnist", "--data", data, "--checkpoint", tmp_path / "run", "--epochs", 8))
    images = gzip.decompress((data / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    with subprocess.Popen(
        sample("model_server", tmp_path / "run"), stdout=subprocess.PIPE
    ) as server:
        try:
            port = int(server.stdout.readline().split(b":")[1])
            with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
                connection.sendall(struct.pack(">I", 200) + images)
                classes = connection.makefile("rb").read(200)
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate(timeout=60)
    assert classes == (data / "t10k-labels-idx1-ubyte").read_bytes()[8:]
    assert server.returncode == 0


def test_the_classifier_learns_a_folder_and_previews_it(sample, tmp_path):
    random = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for i in range(40):
            pixels = random.integers(0, 100, (40, 50, 3), dtype=np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{i}.jpg")
    words = sample("image_classifier", tmp_path / "photos", "--size", 32, "--batch-size", 9)
    assert accuracy(run([*words, "--checkpoint", tmp_path / "run"])) == 100
    assert accuracy(run([*words, "--checkpoint", tmp_path / "augmented", "--augment"])) == 100
    run([*words, "--preview", tmp_path / "grid.png"])
    grid = Image.open(tmp_path / "grid.png")
    assert grid.size == (104, 104)
    assert max(grid.getpixel((18, 18))[:2]) > 150 > grid.getpixel((18, 18))[2]


def test_the_segmenter_learns_and_its_preview_shows_masks_and_boxes(sample, tmp_path):
    words = sample("segmenter", tmp_path, "--size", 48)
    output = run([*words, "--draw", 100, "--epochs", 5]).stdout
    assert float(re.search(r"mean IoU ([\d.]+)%", output)[1]) > 70
    run([*words, "--preview", tmp_path / "grid.png", "--batch-size", 1])
    inside = np.asarray(Image.open(tmp_path / "grid.png"))[2:-2, 2:-2].astype(int)
    assert inside.shape == (48, 48, 3) and (inside == 255).all(2).sum() > 30
    assert (abs(inside[..., 0] - inside[..., 2]) > 80).sum() > 30


def test_actors_feed_a_learner(sample):
    assert accuracy(run(sample("actors"))) > 80


def test_a_learner_carries_on_when_an_actor_process_is_killed(sample):
    with subprocess.Popen(
        sample("actor_processes", "--steps", 800), stdout=subprocess.PIPE, text=True
    ) as learner:
        victim = int(learner.stdout.readline().split()[1])
        os.kill(victim, signal.SIGKILL)
        output = learner.communicate(timeout=300)[0]
    assert learner.returncode == 0
    assert f"actor {victim} has left, and 2 remain" in output
    assert int(re.search(r"stays up for (\d+) of 200", output)[1]) > 150


def test_a_killed_language_model_resumes_to_the_same_bits(sample, tmp_path):
    random = np.random.default_rng(0)
    for name, words in [
        ("prose", ["the cat", "a dog", "ran"]),
        ("code", ["x = 1", "return", "def"]),
    ]:
        (tmp_path / name).mkdir()
        for i in range(60):
            (tmp_path / name / f"{i}.txt").write_text(" ".join(random.choice(words, 5 + i)))

    def trainer(name, *args):
        corpora = "--prose", tmp_path / "prose", "--code", tmp_path / "code"
        options = "--steps", 120, "--batch-size", 4, "--checkpoint", tmp_path / name
        return sample("language_model", *corpora, *options, *args)

    losses = re.findall(r"loss (\S+), bigram entropy (\S+)", run(trainer("whole")).stdout)
    assert len(losses) == 2
    assert all(float(loss) < float(entropy) for loss, entropy in losses)

    with subprocess.Popen(trainer("cut", "--every", 3), stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: finished_steps(tmp_path / "cut"))
        process.kill()
    assert last_state(tmp_path / "cut")["position"]["next"] < 4 * 120
    run(trainer("cut", "--resume"))
    whole, resumed = (last_state(tmp_path / name)["model"] for name in ["whole", "cut"])
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_the_click_model_beats_the_base_rate_on_a_later_day(sample, tmp_path):
    random, rows = np.random.default_rng(0), 60_000
    ids = {
        name: random.integers(0, n, rows) for name, n in [("user", 2000), ("site", 50), ("ad", 300)]
    }
    words = [random.integers(0, 100, random.integers(0, 5)) for _ in range(rows)]
    appeal = random.normal(size=2000)
    logits = appeal[ids["ad"]] - 1.5 + np.array([appeal[1000 + own].sum() for own in words])
    table = {name: [f"{name}-{n}" for n in values] for name, values in ids.items()}
    table |= {"words": [[f"w{n}" for n in own] for own in words], "day": np.arange(rows) % 6}
    table["click"] = random.random(rows) < 1 / (1 + np.exp(-logits))
    pq.write_to_dataset(pa.table(table), tmp_path, ["day"])
    report = run(sample("click_model", tmp_path, "--epochs", 2)).stdout
    ours, base_rate = map(float, re.findall(r"0\.\d+", report))
    assert "10000 held-out rows" in report and ours < 0.8 * base_rate
