"""No tensor in a file goes unseen, however Python stored it."""

import collections
import functools
import io
import json
import pickle
import struct
import tarfile
import zlib

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

WEIGHT = torch.arange(6.0).view(2, 3)


class Spelled:
    """Pickles as the given call, and then the state if there is one."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce_ex__(self, protocol):
        return self.reduced


class Slotted:
    __slots__ = ["held"]

    def __init__(self, held):
        self.held = held


class Marked(torch.Tensor):
    pass


def crc(tensor):
    return f"{zlib.crc32(tensor.contiguous().numpy()):08x}"


def with_attribute(owner, value):
    owner.held = value
    return owner


@pytest.fixture
def table(command):
    def rows(path, key="tensors"):
        listed = json.loads(command("inspect", "--json", "--checksum", path).stdout)
        return {row["name"]: row["crc32"] for row in listed.get(key, [])}

    return rows


def hiding_places(tensor):
    return {
        "argument": functools.partial(print, tensor()),
        "set": {tensor()},
        "slot": Slotted(tensor()),
        "key": {tensor(): torch.ones(1)},
        "of_tensor": with_attribute(torch.ones(1), tensor()),
        "of_parameter": with_attribute(nn.Parameter(torch.ones(1)), tensor()),
        "of_dict": with_attribute(collections.OrderedDict(w=torch.ones(1)), tensor()),
        "of_module": with_attribute(nn.ReLU(), tensor()),
    }


def test_tensors_outside_a_state_dict_are_listed_compared_and_kept(command, saved, table, tmp_path):
    places = hiding_places(WEIGHT.clone)
    path = saved(places | {"storage": torch.ones(1).untyped_storage()})
    others = table(path, "other_tensors")
    assert [name.split(".")[0] for name, code in others.items() if code == crc(WEIGHT)] == [*places]
    assert "storage" in others
    assert "of_module.held: float32 [2, 3]" in command("inspect", path).stdout

    report = command("diff", path, saved(hiding_places(WEIGHT.neg), "b.pt"), status=1).stdout
    assert report.count("5 of 6 elements differ") == len(places)
    command("convert", path, tmp_path / "out.pt")
    command("diff", path, tmp_path / "out.pt")
    for key in ["key", "of_tensor", "of_dict", "of_module"]:
        refusal = command(
            "convert", saved({key: places[key]}), tmp_path / "o.safetensors", status=1
        )
        assert "--tensors-only" in refusal.stderr


def test_a_tensors_class_and_attributes_are_kept_or_refused(command, saved, tmp_path):
    scaled = with_attribute(torch.ones(2, dtype=torch.int8), 0.25)
    path = saved({"w": scaled, "m": with_attribute(WEIGHT.as_subclass(Marked), "XYWH")})
    command("convert", path, tmp_path / "out.pt")
    back = torch.load(tmp_path / "out.pt", weights_only=False)
    assert (back["w"].held, type(back["m"]), back["m"].held) == (0.25, Marked, "XYWH")
    command("diff", path, saved({"w": scaled.clone(), "m": WEIGHT}, "bare.pt"), status=1)
    for name in ["out.safetensors", "out.t7"]:
        assert '"w.held" is 0.25' in command("convert", path, tmp_path / name, status=1).stderr


def test_modules_that_differ_only_in_a_setting_differ(command, saved):
    first = saved(nn.Sequential(nn.Dropout(0.5), nn.ReLU()))
    report = command(
        "diff", first, saved(nn.Sequential(nn.Dropout(0.1), nn.SiLU()), "b.pt"), status=1
    )
    assert "0.p: 0.5 against 0.1" in report.stdout and "1.<class>" in report.stdout


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch writes no TorchScript")
@pytest.mark.parametrize("kind", ["frozen", "quantized"])
def test_torchscripts_constants_and_packed_weights_are_seen(command, table, tmp_path, kind):
    def write(name, seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(4, 3)).eval()
        if kind == "frozen":
            torch.jit.freeze(torch.jit.script(model)).save(tmp_path / name)
        else:
            torch.jit.script(torch.ao.quantization.quantize_dynamic(model)).save(tmp_path / name)
        return tmp_path / name, model[0].bias.detach()

    path, bias = write("a.pt", 1)
    assert crc(bias) in table(path).values()
    command("diff", path, write("same.pt", 1)[0])
    assert "elements differ" in command("diff", path, write("other.pt", 2)[0], status=1).stdout
    command("convert", path, tmp_path / "out.pt")
    assert table(tmp_path / "out.pt") == table(path)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch writes no TorchScript")
def test_torchscripts_code_is_compared_and_never_overwritten(command, tmp_path):
    for name, layer in ("a.pt", nn.ReLU()), ("b.pt", nn.Tanh()):
        torch.jit.script(nn.Sequential(layer)).save(tmp_path / name)
    assert "0.<code>" in command("diff", tmp_path / "a.pt", tmp_path / "b.pt", status=1).stdout
    before = (tmp_path / "a.pt").read_bytes()
    assert "code" in command("convert", tmp_path / "a.pt", tmp_path / "a.pt", status=1).stderr
    assert (tmp_path / "a.pt").read_bytes() == before


@pytest.mark.parametrize("zipped", [True, False])
def test_several_saves_in_one_file_are_refused(command, tmp_path, zipped):
    with open(tmp_path / "two.pt", "wb") as file:
        for value in 0, 1:
            torch.save(WEIGHT + value, file, _use_new_zipfile_serialization=zipped)
    assert "several values" in command("inspect", tmp_path / "two.pt", status=1).stderr


@pytest.mark.parametrize("protocol", [2, 5])
def test_early_and_foreign_spellings_are_tensors(command, saved, tmp_path, protocol):
    from_numpy = torch._utils._rebuild_device_tensor_from_numpy
    spelled = {
        "parameter": Spelled(nn.Parameter, (WEIGHT,), (False, False, None)),
        "variable": Spelled(nn.Parameter, (), (WEIGHT, None, None, True, False)),
        "tensor": Spelled(torch.FloatTensor, (), (WEIGHT._typed_storage(), 0, (2, 3), (3, 1))),
        "tpu": Spelled(from_numpy, (WEIGHT.numpy(), torch.float32, "xla:0", False)),
        "columns": Spelled(
            from_numpy, (np.asfortranarray(WEIGHT, ">i2"), torch.float32, "xla:0", False)
        ),
    }
    path = saved(spelled, pickle_protocol=protocol, _use_new_zipfile_serialization=protocol == 5)
    command("convert", path, tmp_path / "out.pt")
    back = torch.load(tmp_path / "out.pt")
    assert all(torch.equal(back[name], WEIGHT) for name in spelled)
    assert [name for name in back if back[name].requires_grad] == ["variable"]


def test_the_first_format_of_all_opens(command, table, tmp_path):
    def dumps(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    class ByKey(pickle.Pickler):
        def persistent_id(self, value):
            return str(value) if isinstance(value, int) else None

    root = io.BytesIO()
    ByKey(root, 2).dump({"weight": 20, "tail": 21})
    members = {
        "sys_info": dumps({}),
        "pickle": root.getvalue(),
        "tensors": dumps(2, (20, 10, torch.FloatTensor))
        + struct.pack("<6q", 2, 2, 3, 3, 1, 0)
        + dumps((21, 11, torch.FloatTensor))
        + struct.pack("<4q", 1, 2, 1, 1),
        "storages": dumps(1, (10, "cpu", torch.FloatStorage))
        + struct.pack("<q6f", 6, *range(6))
        + dumps([(11, 10, 3, 3)]),
    }

    def write(names):
        with tarfile.open(tmp_path / "old.pth", "w", format=tarfile.PAX_FORMAT) as tar:
            for name in names:
                info = tarfile.TarInfo(name)
                info.size, info.mtime = len(members[name]), 0.5
                tar.addfile(info, io.BytesIO(members[name]))
        return tmp_path / "old.pth"

    theirs = torch.load(write(members), weights_only=False)
    assert table(tmp_path / "old.pth") == {name: crc(tensor) for name, tensor in theirs.items()}
    assert "unpack it" in command("inspect", write(["pickle"]), status=1).stderr


def test_counters_and_pytorchs_named_tuples_have_rows(saved, table):
    path = saved({"counts": collections.Counter(a=WEIGHT), "max": WEIGHT.max(1)})
    assert list(table(path)) == ["counts.a", "max.0", "max.1"]


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_a_nested_tensor_has_a_row_for_each_component(command, saved, table, tmp_path, layout):
    path = saved({"n": torch.nested.nested_tensor([WEIGHT, WEIGHT[1:]], layout=layout)})
    assert table(path) == {"n.0": crc(WEIGHT), "n.1": crc(WEIGHT[1:])}
    command("convert", path, tmp_path / "out.pt")
    command("diff", path, tmp_path / "out.pt")
    back = torch.load(tmp_path / "out.pt", weights_only=False)["n"]
    assert back.layout == layout and torch.equal(back.unbind()[1], WEIGHT[1:])


def test_a_dtensor_is_a_tensor_if_it_is_whole(command, saved, table, tmp_path):
    import torch.testing._internal.distributed.fake_pg
    from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Shard

    torch.distributed.init_process_group("fake", rank=0, world_size=2)
    try:
        alone, both = DeviceMesh("cpu", [0]), DeviceMesh("cpu", [0, 1])
        path = saved(
            {
                "whole": DTensor.from_local(WEIGHT, alone, [Shard(0)]),
                "half": DTensor.from_local(WEIGHT, both, [Shard(0)]),
                "term": DTensor.from_local(WEIGHT, both, [Partial()]),
            }
        )
        names = [name for name, code in table(path).items() if code == crc(WEIGHT)]
        assert names == ["whole", "half._local_tensor", "term._local_tensor"]
        command("convert", path, tmp_path / "out.pt")
        back = torch.load(tmp_path / "out.pt", weights_only=False)
        assert [type(tensor) for tensor in back.values()] == [DTensor] * 3
    finally:
        torch.distributed.destroy_process_group()
    command("convert", path, tmp_path / "out.safetensors", status=1)
    command("convert", saved({"w": back["whole"]}), tmp_path / "out.safetensors")
    assert torch.equal(safetensors.torch.load_file(tmp_path / "out.safetensors")["w"], WEIGHT)


def test_numpys_scalars_show_as_numbers(command, saved):
    assert "best: 0.75" in command("inspect", saved({"best": np.float64(0.75)})).stdout
