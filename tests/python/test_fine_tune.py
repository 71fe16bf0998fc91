"""The sample that fine-tunes GPT-2, against transformers."""

import gzip
import json
import os
import re
import signal
import subprocess

import pytest
import torch
from test_samples import ranks_under, wait_for
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel
from vocabularies import corpus, folder_of, published, reference_in

PROMPT = "A worker takes the next job"


@pytest.fixture
def tiny(tmp_path):
    folder = folder_of("gpt2", tmp_path)
    end = reference_in(folder).token_to_id("<|endoftext|>")
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64, "vocab_size": end + 1}
    torch.manual_seed(0)
    config = GPT2Config(**sizes, initializer_range=0.2, bos_token_id=end, eos_token_id=end)
    GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


@pytest.fixture
def trainer(build, tmp_path):
    lines = [line for text in corpus()[:6] for line in text.splitlines()][:600]
    rows = [
        {
            "id": number // 2,
            "text": line,
            "messages": [
                {"role": "user", "content": line[:20]},
                {"role": "assistant", "content": line[20:]},
            ],
        }
        for number, line in enumerate(lines)
    ]
    data = tmp_path / "rows.jsonl.gz"
    data.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))

    def words(ranks, model, *more):
        places = {"data": data, "model": model, "report": tmp_path / f"on{ranks}-"}
        places |= {"output": tmp_path / "tuned", "checkpoint": tmp_path / "run"}
        options = [word for name, path in places.items() for word in (f"--{name}", path)]
        program = [build / "samples/fine_tune", *options, "--length", 64, "--prompt", PROMPT, *more]
        return [str(word) for word in ["mpirun", "-n", ranks, *program]]

    return words


def losses_of(words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=3000)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return [float(loss) for loss in re.findall(r"held-out loss \w+ (\S+)", done.stdout)]


def logits_of(folder):
    ids = torch.tensor([reference_in(folder).encode(PROMPT).ids])
    model, found = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(found.values())
    return model(ids).logits[0].detach()


def check_training(trainer, tmp_path, model, *more):
    before, after = losses_of(trainer(1, model, *more))
    assert after < before - 0.3
    first = torch.load(tmp_path / "on1-logits.pt")
    torch.testing.assert_close(first, logits_of(model), rtol=1e-5, atol=1e-4)
    assert not torch.allclose(first, logits_of(tmp_path / "tuned"), atol=0.1)


def test_it_starts_from_the_models_logits_and_learns(trainer, tiny, tmp_path):
    check_training(trainer, tmp_path, tiny, "--rate", 1e-2)


@pytest.mark.skipif("HODCART_THOROUGH" not in os.environ, reason="it takes minutes")
def test_a_published_model(trainer, tmp_path):
    folder = published("distilbert/distilgpt2", ("*.json", "model.safetensors"))
    check_training(trainer, tmp_path, folder)


def test_it_learns_chats(trainer, tiny):
    before, after = losses_of(trainer(1, tiny, "--rate", 1e-2, "--chats", "--column", "messages"))
    assert after < before - 0.3


def test_killed_on_two_ranks_it_resumes_on_three(trainer, tiny, tmp_path):
    options = "--batch-size", 1, "--every", 5, "--resume"
    alone = os.environ | {"OMP_NUM_THREADS": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": alone}
    with subprocess.Popen(trainer(2, tiny, *options), **quiet) as launcher:
        wait_for(lambda: list((tmp_path / "run").glob("step-*15*")))
        os.kill(ranks_under(launcher.pid)[0], signal.SIGKILL)
    done = subprocess.run(trainer(3, tiny, *options), capture_output=True, text=True, env=alone)
    assert done.returncode == 0, done.stderr

    def steps_on(ranks):
        logs = [
            (tmp_path / f"on{ranks}-{rank}.txt").read_text().splitlines() for rank in range(ranks)
        ]
        return [
            [int(row) for line in step for row in line.split()] for step in zip(*logs, strict=False)
        ]

    # The steps after the last checkpoint were lost with the weights.
    resumed = [row for step in steps_on(3) for row in step]
    kept = [step for step in steps_on(2) if not set(step) & set(resumed)]
    assert kept == steps_on(2)[: len(kept)]
    assert len(kept) % 5 == 0
    assert kept
    assert resumed
    rows = int(done.stdout.split()[0])
    assert sorted(resumed + [row for step in kept for row in step]) == list(range(rows))
