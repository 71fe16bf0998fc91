"""Folders that huggingface_hub writes."""

import json
import os

os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
import safetensors.torch
import torch
from huggingface_hub import save_torch_model
from torch import nn
from torch.nn.functional import scaled_dot_product_attention, silu


def linears(**shapes):
    return nn.ModuleDict({name: nn.Linear(*shape, bias=False) for name, shape in shapes.items()})


def rotated(x):
    angles = torch.arange(x.size(2)).outer(1e4 ** (-torch.arange(0, 8, 2) / 8))
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones(1), angles)
    return torch.cat([turned.real, turned.imag], -1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.self_attn = linears(q_proj=(32, 32), k_proj=(32, 16), v_proj=(32, 16), o_proj=(32, 32))
        self.mlp = linears(gate_proj=(32, 64), up_proj=(32, 64), down_proj=(64, 32))
        self.input_layernorm = nn.RMSNorm(32, 1e-5)
        self.post_attention_layernorm = nn.RMSNorm(32, 1e-5)

    def forward(self, x):
        seen = self.input_layernorm(x)
        q, k, v = (
            self.self_attn[f"{part}_proj"](seen).unflatten(-1, (-1, 8)).transpose(1, 2)
            for part in "qkv"
        )
        heads = scaled_dot_product_attention(
            rotated(q), rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.self_attn.o_proj(heads.transpose(1, 2).flatten(2))
        fed = self.post_attention_layernorm(x)
        return x + self.mlp.down_proj(silu(self.mlp.gate_proj(fed)) * self.mlp.up_proj(fed))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = nn.Sequential()
        self.model.embed_tokens = nn.Embedding(96, 32)
        self.model.layers = nn.Sequential(Layer(), Layer())
        self.model.norm = nn.RMSNorm(32, 1e-5)
        self.lm_head = nn.Linear(32, 96, bias=False)
        self.lm_head.weight = self.model.embed_tokens.weight
        torch.manual_seed(0)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.3)

    def forward(self, tokens):
        return self.lm_head(self.model(tokens))


def publish(model, folder, shards=3, **options):
    size = sum(parameter.nbytes for parameter in model.parameters())
    folder.mkdir()
    save_torch_model(model, folder, max_shard_size=size * 5 // (4 * shards), **options)
    assert len([file for file in folder.iterdir() if file.suffix != ".json"]) == shards
    (folder / "config.json").write_text('{"architectures": ["LlamaForCausalLM"]}')
    return folder


def as_in_the_cache(folder):
    snapshot = folder.parent / "models--a--b/snapshots/0123"
    snapshot.mkdir(parents=True)
    (snapshot.parents[1] / "blobs").mkdir()
    for number, file in enumerate(list(folder.iterdir())):
        file.rename(snapshot.parents[1] / f"blobs/{number}")
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    return snapshot


@pytest.mark.parametrize(
    ("dtype", "options", "way"),
    [
        (torch.float32, {"shared_tensors_to_discard": ["lm_head.weight"]}, "folder"),
        (torch.bfloat16, {}, "cached index"),
        (torch.float32, {"safe_serialization": False}, "no index"),
    ],
)
def test_a_llama_in_three_shards_gives_pythons_logits(peer, tmp_path, dtype, options, way):
    model = Llama().to(dtype)
    path = publish(model, tmp_path / "llama", **options)
    if way == "cached index":
        path = as_in_the_cache(path) / "model.safetensors.index.json"
    if way == "no index":
        (path / "pytorch_model.bin.index.json").unlink()
    tokens = torch.randint(96, (2, 11))
    logits = peer("torch_peer", {"folder": str(path), "tokens": tokens})
    torch.testing.assert_close(logits, model.float()(tokens))


def test_the_command_takes_folders(command, saved, tmp_path):
    model = Llama()
    sharded = as_in_the_cache(publish(model, tmp_path / "sharded"))
    single = publish(model, tmp_path / "single", shards=1)
    pickled = publish(model, tmp_path / "pickled", safe_serialization=False)
    weights = safetensors.torch.load_file(single / "model.safetensors")

    lines = command("inspect", sharded).stdout.splitlines()
    assert lines[0] == f"{sharded} (safetensors, 3 shards): Dict of 20"
    table = json.loads(command("inspect", "--json", "--checksum", sharded).stdout)
    assert {row["name"] for row in table["tensors"]} == set(weights)
    command("diff", sharded, single)
    command("diff", pickled, saved(model.state_dict()))

    command("convert", sharded, tmp_path / "out.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "out.safetensors"), weights)
    command("convert", pickled, tmp_path / "out.pt")
    torch.testing.assert_close(torch.load(tmp_path / "out.pt"), model.state_dict())

    model.model.norm.weight.data[3] += 2
    changed = publish(model, tmp_path / "changed")
    assert command("diff", sharded, changed, status=1).stdout == (
        "model.norm.weight: 1 of 32 elements differ, largest error 2\n"
    )

    assert "snapshots" in command("inspect", sharded.parents[1], status=1).stderr
    (sharded / "model-00002-of-00003.safetensors").resolve().unlink()
    error = command("inspect", sharded, status=1).stderr
    assert "model-00002-of-00003.safetensors: the shard is missing" in error
