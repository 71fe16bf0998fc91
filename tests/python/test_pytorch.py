"""Files go between hodcart and the real PyTorch and safetensors."""

import argparse
import collections
import enum
import os
import pathlib
import pickle
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1


class Outer:
    class Inner(list):
        pass


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.BatchNorm1d(8), nn.Linear(8, 2))


def train(model, optimizer, inputs, steps):
    model.train()
    for _ in range(steps):
        optimizer.zero_grad()
        (model(inputs) - inputs[:, 2:]).square().mean().backward()
        optimizer.step()


def same_memory(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def bits(tensor):
    return tensor.detach().resolve_conj().resolve_neg().contiguous().reshape(-1).view(torch.uint8)


def every_dtype():
    names = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 uint16 uint32 uint64
        complex64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz"""
    return {
        name: torch.arange(48, dtype=torch.uint8).view(getattr(torch, name)).view(2, -1)
        for name in names.split()
    }


def test_torch_load_reads_what_cpp_made(peer):
    made = peer("torch_peer", {})
    assert torch.equal(made["view"], torch.arange(12.0).view(3, 4).t()[1:])
    assert made["view"].stride() == (1, 4)
    assert torch.equal(made["bits"], made["base"].view(torch.int32))
    assert same_memory(made["base"], made["view"]) and same_memory(made["base"], made["bits"])
    assert made["learned"].requires_grad and same_memory(made["learned"], made["as_ints"])
    assert made["plain"] == (None, True, -1, 255, 1 << 40, 0.5, "ü", b"\xff", b"")
    assert made["hash"] == {"k": [3]}


@pytest.mark.parametrize("form", ["torch", "torch-legacy"])
def test_tensors_come_back_equal_in_values_strides_and_sharing(command, tmp_path, form):
    base = torch.arange(24.0)
    wave = torch.randn(3, dtype=torch.complex128)
    dense = every_dtype() | {
        "base": base,
        "view": base.view(4, 6).t()[1:, ::2],
        "expanded": base[3].expand(2, 2),
        "scalar": torch.tensor(True),
        "empty": torch.empty(0, 3),
        "parameter": nn.Parameter(torch.ones(2)),
        "leaf": torch.ones(2, requires_grad=True),
        "conjugate": wave.conj(),
        "negative": torch._neg_view(torch.ones(2)),
    }
    others = {
        "coo": torch.eye(3).to_sparse(),
        "csr": torch.eye(3).to_sparse_csr(),
        "quantized": torch.quantize_per_channel(
            base.view(2, 12), torch.tensor([0.5, 1]), torch.tensor([1, 2]), 0, torch.qint8
        ),
        "meta": torch.empty(2, 3, device="meta"),
    }
    torch.save(dense | others, tmp_path / "in.pt")
    command("convert", tmp_path / "in.pt", tmp_path / "out.pt", "--format", form)
    back = torch.load(tmp_path / "out.pt", weights_only=form == "torch")

    assert list(back) == list(dense | others)
    for name, tensor in dense.items():
        facts = [
            (type(t), t.dtype, t.shape, t.stride(), t.requires_grad) for t in (tensor, back[name])
        ]
        assert facts[0] == facts[1], name
        assert torch.equal(bits(tensor), bits(back[name])), name
    assert same_memory(back["base"], back["view"])
    for name in ["coo", "csr"]:
        assert back[name].layout == others[name].layout
        assert torch.equal(back[name].to_dense(), torch.eye(3))
    assert torch.equal(back["quantized"], others["quantized"])
    assert back["meta"].is_meta
    if form == "torch":
        assert zipfile.ZipFile(tmp_path / "out.pt").testzip() is None
        assert torch.equal(torch.load(tmp_path / "out.pt", mmap=True)["view"], dense["view"])


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_unknown_objects_are_written_back_as_they_came(command, tmp_path, protocol, zipped):
    loop = ([],)
    loop[0].append(loop)
    plain = [
        argparse.Namespace(lr=0.1),
        {1, 2},
        frozenset("a"),
        bytearray(b"\xfe"),
        b"",
        "\udc80",
        pathlib.PurePosixPath("a/b"),
        np.float32(1.5),
        collections.deque([1]),
        collections.defaultdict(list, a=[1]),
        Point(1, 2),
        Outer.Inner([3]),
        torch.Size([2]),
        torch.float16,
        [2**63, -(2**63), -(2**70), 10**700, 1j],
    ]
    model = network()
    saved = {
        "plain": plain,
        "array": np.arange(3),
        "loop": loop,
        "model": model,
        "state": model.state_dict(),
    }
    torch.save(
        saved, tmp_path / "in.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped
    )
    command("convert", tmp_path / "in.pt", tmp_path / "out.pt")
    back = torch.load(tmp_path / "out.pt", weights_only=False)

    assert back["plain"] == plain
    assert list(map(type, back["plain"])) == list(map(type, plain))
    assert back["array"].tolist() == [0, 1, 2]
    assert back["loop"][0][0] is back["loop"]
    assert back["state"]._metadata == saved["state"]._metadata
    assert same_memory(back["model"][0].weight, back["state"]["0.weight"])
    assert torch.equal(back["model"].eval()(torch.ones(1, 4)), model.eval()(torch.ones(1, 4)))


def test_nothing_in_a_file_is_executed(command, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"trap": Trap()}, tmp_path / "in.pt")
    assert "posix.mkdir" in command("inspect", tmp_path / "in.pt").stdout
    assert not (tmp_path / "sprung").exists()
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(list(range(50))))
    assert "plain pickle" in command("inspect", tmp_path / "plain.pkl", status=1).stderr


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.8, "nesterov": True}),
        ("Adam", {"betas": (0.7, 0.9), "weight_decay": 0.1}),
        ("AdamW", {}),
        ("RMSprop", {"momentum": 0.5}),
        ("Adagrad", {"lr_decay": 0.1}),
    ],
)
def test_a_run_moves_between_the_languages(peer, name, options):
    torch.manual_seed(0)
    inputs = torch.randn(16, 4)
    model = network()
    optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.05, **options)

    def check_next_step():
        request = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        reply = peer("torch_peer", request | {"optimizer_class": name, "input": inputs, "steps": 1})
        train(model, optimizer, inputs, 1)
        torch.testing.assert_close(reply["model"], dict(model.state_dict()))
        torch.testing.assert_close(reply["output"], model.eval()(inputs))

    train(model, optimizer, inputs, 3)
    check_next_step()

    from_cpp = peer("torch_peer", {"optimizer_class": name, "input": inputs, "steps": 3})
    model.load_state_dict(from_cpp["model"])
    optimizer.load_state_dict(from_cpp["optimizer"])
    torch.testing.assert_close(model.eval()(inputs), from_cpp["output"])
    going_on = peer("torch_peer", from_cpp | {"optimizer_class": name, "input": inputs, "steps": 1})
    train(model, optimizer, inputs, 1)
    torch.testing.assert_close(going_on["model"], dict(model.state_dict()))


def resume_in_cpp(peer, model, optimizer, name, **more):
    request = {"optimizer_class": name, "input": torch.eye(4), "steps": 0}
    return peer(
        "torch_peer", request | {"model": model.state_dict(), "optimizer": optimizer} | more
    )


def test_a_schedule_and_a_generator_move_between_the_languages(peer):
    def start():
        model = network()
        sgd = torch.optim.SGD(model.parameters(), 0.1, nesterov=1, momentum=0.5, fused=True)
        return model, sgd, torch.optim.lr_scheduler.StepLR(sgd, 3, 0.5)

    def rates(sgd, schedule, steps):
        return [(sgd.step(), schedule.step(), sgd.param_groups[0]["lr"])[2] for _ in range(steps)]

    model, sgd, schedule = start()
    rates(sgd, schedule, 2)
    state = {"schedule": schedule.state_dict(), "random": torch.get_rng_state()}
    reply = resume_in_cpp(peer, model, sgd.state_dict(), "SGD", steps=2, **state)
    assert torch.equal(reply["drawn"], torch.rand(2))
    assert torch.equal(reply["random"], torch.get_rng_state())
    group = reply["optimizer"]["param_groups"][0]
    assert (group["lr"], group["initial_lr"], group["fused"]) == (
        rates(sgd, schedule, 2)[1],
        0.1,
        True,
    )

    _, resumed, resumed_schedule = start()
    resumed.load_state_dict(reply["optimizer"])
    resumed_schedule.load_state_dict(reply["schedule"])
    assert rates(resumed, resumed_schedule, 7) == rates(sgd, schedule, 7)


@pytest.mark.parametrize(
    "spelling", ["reversed", "text ids", "names as ids", "numpy", "transformers"]
)
def test_an_optimisers_state_loads_however_python_spelled_it(peer, spelling):
    model = network()
    named = list(model.named_parameters())
    adamw = torch.optim.AdamW(named[::-1] if spelling == "reversed" else model.parameters(), 0.25)
    train(model, adamw, torch.randn(5, 4), 1)
    state = adamw.state_dict()
    group = state["param_groups"][0]
    if spelling == "text ids":
        state["state"] = {str(key): value for key, value in state["state"].items()}
    if spelling == "names as ids":
        state["state"] = {named[key][0]: value for key, value in state["state"].items()}
        group["params"] = [name for name, _ in named[::-1]]
    if spelling == "numpy":
        group |= {"lr": np.float64(0.25), "amsgrad": np.False_, "initial_lr": np.float32(1)}
    if spelling == "transformers":
        kept = "lr", "betas", "eps", "weight_decay", "params"
        state["param_groups"] = [{key: group[key] for key in kept} | {"correct_bias": True}]
    back = resume_in_cpp(peer, model, state, "AdamW")["optimizer"]
    assert back["param_groups"][0]["lr"] == 0.25
    for index, (_, parameter) in enumerate(named):
        assert torch.equal(back["state"][index]["exp_avg"], adamw.state[parameter]["exp_avg"])


@pytest.mark.parametrize("name", ["RAdam", "NAdam", "Adamax"])
def test_the_state_of_adams_relatives_is_not_adams(peer, name):
    model = network()
    state = getattr(torch.optim, name)(model.parameters()).state_dict()
    assert "not the state of Adam" in resume_in_cpp(peer, model, state, "Adam")


def test_a_batch_counter_is_missed_only_where_python_misses_it(peer):
    state = network().state_dict()
    del state["2.num_batches_tracked"]
    request = {"optimizer_class": "SGD", "input": torch.eye(4), "steps": 0}
    assert "is missing" in peer("torch_peer", request | {"model": state})
    assert "model" in peer("torch_peer", request | {"model": dict(state)})


def test_pythons_own_containers_and_numbers_index_as_in_python(peer, tmp_path):
    value = {
        "counts": collections.Counter(a=2),
        "size": torch.Size([4, 5]),
        "max": torch.tensor([[1.0, 7.0]]).max(1),
        "numbers": [np.float64(0.75), np.float16(-2), np.int8(-3), np.uint32(2**31)],
    }
    torch.save(value, tmp_path / "in.pt")
    paths = [["counts", "a"], ["size", 0], ["size", 1], ["max", 0], ["max", 1]]
    paths += [["numbers", index] for index in range(4)]
    found = peer("torch_peer", {"file": str(tmp_path / "in.pt"), "paths": paths})
    assert found == [value[first][second] for first, second in paths]


@pytest.mark.parametrize("form", ["torch", "torch-legacy"])
def test_python_loads_any_views_of_a_storage(command, tmp_path, form):
    random = np.random.default_rng(0)
    saved = []
    for _ in range(200):
        table = torch.randn(4, 6, 4)
        for _ in range(random.integers(1, 4)):
            cuts = [slice(*sorted(random.integers(0, 7, 2)), random.integers(1, 3)) for _ in "ab"]
            view = table[tuple(cuts)].permute(*random.permutation(3))
            saved.append(view.requires_grad_() if random.random() < 0.3 else view)
    torch.save(saved, tmp_path / "in.pt")
    command("convert", tmp_path / "in.pt", tmp_path / "out.pt", "--format", form)
    back = torch.load(tmp_path / "out.pt", weights_only=form == "torch")
    for ours, theirs in zip(back, saved, strict=True):
        assert torch.equal(ours, theirs) and ours.requires_grad == theirs.requires_grad
    assert (tmp_path / "out.pt").stat().st_size < (tmp_path / "in.pt").stat().st_size


def test_safetensors_reads_ours_and_we_read_its(command, tmp_path):
    tensors = every_dtype() | {
        "scalar": torch.tensor(True),
        "empty": torch.empty(0, 2),
        'odd"\n': torch.ones(3),
    }
    tensors["fp4"] = torch.arange(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    safetensors.torch.save_file(tensors, tmp_path / "in.safetensors", {"note": "ü"})
    command("convert", tmp_path / "in.safetensors", tmp_path / "mid.pt")
    command("convert", tmp_path / "mid.pt", tmp_path / "out.safetensors")
    with safetensors.safe_open(tmp_path / "out.safetensors", "pt") as back:
        assert back.metadata() == {"note": "ü"}
        for name, tensor in tensors.items():
            assert (back.get_tensor(name).dtype, back.get_tensor(name).shape) == (
                tensor.dtype,
                tensor.shape,
            )
            assert torch.equal(bits(back.get_tensor(name)), bits(tensor))


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch writes no TorchScript")
def test_torchscript_gives_its_state_dict(command, tmp_path):
    model = network()
    model.not_state = torch.ones(1)
    model.colour = Colour.RED
    torch.jit.script(model).save(tmp_path / "in.pt")
    command("convert", tmp_path / "in.pt", tmp_path / "out.pt")
    back = torch.load(tmp_path / "out.pt")
    assert list(back) == list(model.state_dict())
    torch.testing.assert_close(back, model.state_dict())
    assert back.__torchscript__ == {"not_state": 1}


def test_a_repacked_big_endian_file_opens(command, tmp_path):
    tensors = {
        "f": torch.randn(5),
        "c": torch.randn(2, dtype=torch.complex64),
        "u": torch.tensor([1], dtype=torch.uint32),
    }
    torch.save(tensors, tmp_path / "little.pt")
    with (
        zipfile.ZipFile(tmp_path / "little.pt") as source,
        zipfile.ZipFile(tmp_path / "big.pt", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        target.writestr("__MACOSX/._little", b"")
        for name in source.namelist():
            data = b"big" if name.endswith("byteorder") else source.read(name)
            target.writestr(
                name, np.frombuffer(data, "u4").byteswap().tobytes() if "/data/" in name else data
            )
    command("diff", tmp_path / "little.pt", tmp_path / "big.pt")
