"""The loader in other people's trainers: killed, resumed, and compared with an unbroken run."""

import os
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest
import torch
from programs import run_script

import hodcart

SAMPLES = Path(__file__).parents[2] / "samples/python"

# Imports take seconds, so each run is a fork of one process, and is killed by a real signal.
RUNS = """
    def in_child(*args):
        if (child := os.fork()) == 0:
            train(*args)
            os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def die_at(step, wanted):
        if step == wanted:
            os.kill(os.getpid(), signal.SIGKILL)

    torch.set_num_threads(1)
    assert in_child("whole", None) == 0
    for steps in KILLS:
        for step in steps:
            assert in_child(f"broken{steps[0]}", step) == -signal.SIGKILL
        assert in_child(f"broken{steps[0]}", None) == 0
        ours, theirs = torch.load(f"broken{steps[0]}.pt"), torch.load("whole.pt")
        assert all(torch.equal(ours[name], theirs[name]) for name in theirs), steps
"""


@pytest.mark.parametrize("saving", ["every_n_train_steps=1", "every_n_epochs=1"])
def test_lightning_resumes_exactly(tmp_path, saving):
    code = f"""
    import glob
    import pytorch_lightning as L
    KILLS = [[3, 9], [5], [6]]

    class Model(L.LightningModule):
        def __init__(self, last_step):
            super().__init__()
            self.layer, self.last_step, self.seen = torch.nn.Linear(4, 1), last_step, []

        def training_step(self, batch):
            die_at(self.global_step, self.last_step)
            return (self.layer(batch["x"]) - batch["x"].sum(1, True)).square().mean()

        def validation_step(self, batch):
            if not self.trainer.sanity_checking:
                self.seen += batch.indices()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    def train(name, last_step):
        torch.manual_seed(0)
        data = hodcart.tensor_dataset({{"x": torch.randn(18, 4)}})
        model = Model(last_step)
        saving = L.callbacks.ModelCheckpoint(name, {saving})
        trainer = L.Trainer(max_epochs=3, callbacks=[saving], logger=False, accelerator="cpu")
        loaders = hodcart.Loader(data, batch_size=4, order="shuffled"), hodcart.Loader(data, batch_size=4)
        trainer.fit(model, *loaders, ckpt_path=max(glob.glob(f"{{name}}/*.ckpt"), default=None))
        assert model.seen == list(range(18)) * (len(model.seen) // 18) != []
        assert trainer.global_step == 15
        torch.save(model.state_dict(), f"{{name}}.pt")
    """
    run_script(tmp_path, code + RUNS)


def test_hugging_faces_trainer_resumes_exactly_and_at_once(tmp_path):
    code = """
    import glob
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
    KILLS = [[2, 6], [4]]

    class MyTrainer(hodcart.TrainerMixin, Trainer):
        pass

    def train(name, last_step):
        read = []

        def document(index):
            read.append(index)
            tokens = [(index + i) % 20 for i in range(2 + index % 5)]
            return {"tokens": tokens, "labels": tokens, "note": "unused"}

        class Killer(TrainerCallback):
            def on_step_begin(self, args, state, control, **more):
                die_at(state.global_step, last_step)

        torch.manual_seed(0)
        model = GPT2LMHeadModel(GPT2Config(vocab_size=20, n_positions=8, n_embd=8, n_layer=1, n_head=1))
        data = hodcart.make_dataset(20, ["tokens", "labels", "note"], document)
        args = TrainingArguments(name, num_train_epochs=2, gradient_accumulation_steps=2, save_steps=1, use_cpu=True, learning_rate=0.01)
        loader = hodcart.Loader(data, batch_size=3, order="shuffled", workers=0)
        trainer = MyTrainer(model, args, train_dataset=loader, eval_dataset=data, callbacks=[Killer()])
        saved = len(glob.glob(f"{name}/checkpoint-*"))
        read.clear()
        trainer.train(resume_from_checkpoint=saved > 0)
        assert len(read) == 40 - 20 * (saved // 4) - 6 * (saved % 4)
        assert trainer.state.global_step == 8 and trainer.evaluate()["eval_loss"] < 3
        torch.save(model.state_dict(), f"{name}.pt")
    """
    run_script(tmp_path, code + RUNS)


def test_the_trainers_model_sees_neither_padding_nor_other_documents(tmp_path):
    transformers = pytest.importorskip("transformers")

    class MyTrainer(hodcart.TrainerMixin, transformers.Trainer):
        pass

    documents = [[1, 2, 3], [4, 5, 6, 7, 8], [9, 1]]
    data = hodcart.from_torch([{"tokens": tokens, "label": 0} for tokens in documents])
    args = transformers.TrainingArguments(tmp_path, use_cpu=True, disable_tqdm=True)
    small = {
        "vocab_size": 10,
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
        "initializer_range": 1.0,
    }
    bert = transformers.BertForSequenceClassification(transformers.BertConfig(**small)).eval()
    alone = torch.cat([bert(torch.tensor([tokens])).logits for tokens in documents])
    together = MyTrainer(bert, args).predict(data).predictions
    torch.testing.assert_close(torch.from_numpy(together), alone, atol=1e-4, rtol=0)

    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**small)).eval()
    rows = hodcart.packed(hodcart.select_fields(data, ["tokens"]), length=12, packing="whole")
    inputs = next(iter(MyTrainer(llama, args, train_dataset=rows).get_train_dataloader()))
    losses = [
        llama(ids, labels=ids).loss * (ids.numel() - 1)
        for ids in (torch.tensor([d]) for d in documents)
    ]
    torch.testing.assert_close(llama(**inputs).loss, sum(losses) / 7, atol=1e-4, rtol=0)


def test_accelerate_saves_and_restores_the_position(tmp_path):
    accelerator = pytest.importorskip("accelerate").Accelerator(cpu=True)
    loader = hodcart.Loader(
        hodcart.tensor_dataset({"x": torch.arange(20)}), batch_size=3, order="shuffled"
    )
    assert accelerator.prepare(loader) is loader
    accelerator.register_for_checkpointing(loader)
    batches = iter(loader)
    next(batches)
    accelerator.save_state(tmp_path)
    rest = [batch.indices() for batch in batches]
    accelerator.load_state(tmp_path)
    assert [batch.indices() for batch in loader] == rest and len(rest) == 6


def test_the_torchrun_sample_killed_on_two_ranks_resumes_on_three(tmp_path):
    def start(ranks, log):
        launcher = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
        ]
        options = [
            "--checkpoint",
            tmp_path / "run",
            "--log",
            tmp_path / log,
            "--examples=5001",
            "--batch-size=8",
            "--epochs=2",
            "--save-every=10",
        ]
        words = [*launcher, f"--nproc-per-node={ranks}", "--", SAMPLES / "ddp_trainer.py", *options]
        return subprocess.Popen(
            words, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, stdout=subprocess.PIPE, text=True
        )

    def steps(log):
        return [[*map(int, line.split())] for line in (tmp_path / log).read_text().splitlines()]

    with start(2, "first") as launcher:
        while not (tmp_path / "first").exists() or len(steps("first")) < 130:
            assert launcher.poll() is None
            time.sleep(0.005)
        for rank in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
            os.kill(int(rank), signal.SIGKILL)
    saved = hodcart.Checkpoints(tmp_path / "run").latest().step
    with start(3, "second") as launcher:
        assert float(launcher.communicate(timeout=200)[0].split()[-1][:-1]) > 90
    counted = [line for line in steps("first") if line[0] <= saved] + steps("second")
    assert 0 < saved < 313 and launcher.returncode == 0
    for epoch in range(2):
        assert sorted(i for line in counted if line[1] == epoch for i in line[2:]) == list(
            range(5001)
        )


def test_a_process_group_with_no_launcher_still_needs_a_shard(monkeypatch, tmp_path):
    data = hodcart.tensor_dataset({"x": torch.arange(8)})
    early = hodcart.Loader(data, order="shuffled")
    for name, answer in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda answer=answer: answer)
    assert hodcart.Shard.from_env() == hodcart.Shard(1, 2)
    for call in [lambda: next(iter(early)), lambda: hodcart.Checkpoints(tmp_path)]:
        with pytest.raises(ValueError, match="from_env"):
            call()


def test_the_trainers_evaluation_batches_have_random_numbers_of_their_own():
    class Evaluator(hodcart.TrainerMixin):
        args = types.SimpleNamespace(eval_batch_size=2)
        accelerator = types.SimpleNamespace(prepare=lambda batches: batches)
        _collate = dict

        def __init__(self):
            pass

    def drawn(seed):
        noise = hodcart.make_dataset(6, ["x"], lambda index, random: random.uniform())
        batches = Evaluator().get_eval_dataloader(hodcart.Loader(noise, seed=seed))
        return {x for batch in batches for x in batch["x"].tolist()}

    assert drawn(1) == drawn(1) and len(drawn(1) | drawn(2)) == 12
