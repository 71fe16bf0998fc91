"""Runs the manual's recipes, and its page on Python, as they are written."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import transformers
from local_store import environment_for, local_store
from pictures import encoded
from PIL import Image
from tables import json_lines, tar_of
from vocabularies import folder_of

DOCS = Path(__file__).parents[2] / "docs"


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())


def photo(label):
    return encoded(Image.new("RGB", (48, 40), (200 * label, 200 - 200 * label, 0)))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("recipes")
    random = np.random.default_rng(0)
    for i in range(100):
        write(root / f"photos/{i % 2}/{i}.jpg", photo(i % 2))
    (root / "train").symlink_to("photos")

    model = folder_of("qwen", root).rename(root / "model")
    small = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    size = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(model / "tokenizer.json")
    ).__len__()
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=size, **small)
    ).save_pretrained(model)
    texts = [f"the cat number {i} sat on the mat" for i in range(200)]
    (root / "web").mkdir()
    pq.write_table(pa.table({"text": texts}), root / "web/0.parquet")
    pq.write_table(pa.table({"text": texts, "score": np.arange(200) % 5}), root / "reviews.parquet")
    write(
        root / "code/0.jsonl.gz",
        gzip.compress(json_lines({"text": t.upper()} for t in texts).encode()),
    )
    chats = (
        [{"role": "user", "content": t}, {"role": "assistant", "content": "yes it did"}]
        for t in texts
    )
    write(root / "chats.jsonl", json_lines({"messages": chat} for chat in chats))

    for day in range(8):
        ads = random.integers(0, 10, 2000)
        clicks = {
            "user": ads % 3,
            "ad": ads,
            "clicked": ads % 2,
            "words": [["a"] * n for n in ads % 3],
        }
        (root / f"logs/day={day}").mkdir(parents=True)
        pq.write_table(pa.table(clicks), root / f"logs/day={day}/0.parquet")
    (root / "clips").mkdir()
    for i in range(40):
        soundfile.write(
            root / f"clips/{i}.flac", np.sin(np.arange(8000 + 100 * i) * (0.1 + i % 2)) / 2, 16000
        )
    write(
        root / "clips.csv",
        "path,word\n" + "".join(f"{i}.flac,{['low', 'high'][i % 2]}\n" for i in range(40)),
    )
    points = random.normal(size=(1001, 2))
    write(
        root / "points.csv", "a,b,label\n" + "".join(f"{a},{b},{int(a > b)}\n" for a, b in points)
    )
    for block in python_blocks("recipes.md"):
        write(root / block.split()[1], block)
    return root


@pytest.fixture
def run(build, project):
    def output_of(name, ranks=1, environment=None):
        words = [sys.executable, name] if name.endswith(".py") else [build / "tests/recipes" / name]
        if not name.endswith(".py") and not words[0].exists():
            pytest.skip(f"{name} was not built")
        torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        if ranks > 1 and name.endswith(".py"):
            words[1:1] = [*torchrun, f"--nproc-per-node={ranks}"]
        elif ranks > 1:
            words = ["mpirun", "-n", str(ranks), *words]
        settings = (
            os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"} | (environment or {})
        )
        done = subprocess.run(
            words, cwd=project, env=settings, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output_of


def test_images_are_classified(run):
    assert run("classify_images") == "20 of 20 right\n"


@pytest.mark.parametrize("name", ["pretrain", "tune_on_chats", "recommend", "recognize_words"])
def test_the_loss_falls(run, name):
    losses = [float(line.split()[-1]) for line in run(name).splitlines()]
    assert losses[-1] < losses[0] / 2
    assert name != "pretrain" or run(name) == ""


def test_transformers_tunes_on_chats(run):
    assert 0 < float(run("tune_on_chats.py").split()[-1]) < 12


@pytest.mark.parametrize("ending", ["", ".py"])
def test_ranks_train_together_and_count_each_example_once(run, ending):
    run("train_on_ranks" + ending, ranks=2)
    right, _, seen, _ = run("evaluate_on_ranks" + ending, ranks=3).split()
    assert int(seen) == 1001 and int(right) > 950


@pytest.mark.skipif(not shutil.which("weed"), reason="it needs SeaweedFS")
def test_shards_are_read_from_a_bucket(run, tmp_path):
    members = {"0.jpg": photo(0), "0.cls": b"0", "1.jpg": b"damaged", "1.cls": b"1"}
    with local_store(tmp_path) as store:
        for shard in range(3):
            store.put(f"bucket/photos/train-{shard}.tar", tar_of(members))
        output = run("read_from_bucket", environment=environment_for(store.port))
    assert output.startswith("[3, 3, 224, 224][3]")


def test_the_page_on_python_runs_from_top_to_bottom(run, project):
    code = "\n".join(python_blocks("python.md")).replace('"learner"', f'"learner-{os.getpid()}"')
    write(project / "page.py", code)
    output = run("page.py")
    assert "torch.Size([64, 3, 224, 224])" in output and "words: int64[2]" in output
    assert output.endswith("3\n{'obs': tensor([1., 1., 1.])}\n")
