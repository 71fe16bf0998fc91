"""Folders that torch.distributed.checkpoint writes."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    writer = Path(__file__).with_name("write_sharded.py")
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-B", writer, folder], check=True, timeout=300, env=variables)
    for name in ["fsdp", "tp", "odd"]:
        dcp_to_torch_save(folder / name, folder / f"{name}.pt")
    return folder


@pytest.fixture
def altered(written, tmp_path):
    """A copy of a checkpoint, after a function has changed its metadata."""

    def alter(change=lambda metadata: None):
        folder = Path(shutil.copytree(written / "odd", tmp_path / "altered", dirs_exist_ok=True))
        metadata = pickle.loads((folder / ".metadata").read_bytes())
        change(metadata)
        (folder / ".metadata").write_bytes(pickle.dumps(metadata))
        return folder

    return alter


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(
            found, expected, rtol=0, atol=0, check_stride=expected.numel() > 1
        )
    else:
        assert found == expected


@pytest.mark.parametrize("name", ["fsdp", "tp", "odd"])
def test_loading_and_converting_give_what_pytorch_merges(written, name, command, peer, tmp_path):
    expected = torch.load(written / f"{name}.pt")
    assert_same(peer("torch_peer", {"file": str(written / name), "paths": [[]]})[0], expected)
    for options in [[], ["--format", "torch-legacy"]]:
        command("convert", written / name, tmp_path / "merged.pt", *options)
        assert_same(torch.load(tmp_path / "merged.pt", weights_only=not options), expected)
    command("diff", written / name, written / f"{name}.pt")
    ours, theirs = (
        command("inspect", "--json", "--checksum", written / path).stdout
        for path in [name, f"{name}.pt"]
    )
    assert ours == theirs


@pytest.mark.parametrize("name", ["model.safetensors", "model.npz", "model.t7"])
def test_the_model_alone_goes_to_other_formats(written, command, name, tmp_path):
    command("convert", written / "fsdp", tmp_path / name, "--key", "model")
    command("convert", tmp_path / name, tmp_path / "back.safetensors")
    expected = torch.load(written / "fsdp.pt")["model"]
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "back.safetensors"), expected)


def test_a_module_takes_its_part(written, peer):
    request = {"sharded": str(written / "tp")}
    assert_same(dict(peer("torch_peer", request)), dict(torch.load(written / "tp.pt")["model"]))


def test_merging_holds_only_a_few_tensors(build, tmp_path):
    def peak_mib(tensors):
        state = {f"w{i}": torch.full((1 << 20,), float(i)) for i in range(tensors)}
        dcp.save(
            state, storage_writer=dcp.FileSystemWriter(tmp_path / str(tensors), sync_files=False)
        )
        # A child starts with its parent's peak, so a small one stands between.
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        words = build / "bin/hodcart", "convert", tmp_path / str(tensors), tmp_path / "out.pt"
        return int(subprocess.check_output([sys.executable, "-c", script, *words])) / 1024

    assert peak_mib(40) - peak_mib(2) < 24


def test_a_flipped_bit_is_found_and_the_old_output_stays(altered, command, tmp_path):
    folder = altered()
    largest = max(folder.glob("*.distcp"), key=lambda path: path.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    (tmp_path / "out.pt").write_text("old")
    error = command("convert", folder, tmp_path / "out.pt", status=1).stderr
    assert all(part in error for part in [str(folder), '"large"', largest.name, "CRC mismatch"])
    assert (tmp_path / "out.pt").read_text() == "old"
    command("convert", folder, tmp_path / "out.pt", "--key", "cut")


def chunks(metadata):
    return metadata.state_dict_metadata["cut.1"].chunks


def stored(metadata):
    return next(info for index, info in metadata.storage_data.items() if index.fqn == "cut.1")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: chunks(m).pop(), "is in none"),
        (lambda m: chunks(m).clear(), "is in none"),
        (lambda m: chunks(m).append(chunks(m)[0]), "is in more than one"),
        (lambda m: setattr(chunks(m)[1], "offsets", torch.Size([0, 4, 0])), "more than one"),
        (lambda m: setattr(chunks(m)[1], "offsets", torch.Size([0, 6, 0])), "outside its shape"),
        (lambda m: setattr(stored(m), "relative_path", "../odd/__0_0.distcp"), "leaves the folder"),
        (lambda m: setattr(stored(m), "relative_path", os.devnull), "leaves the folder"),
        (lambda m: setattr(stored(m), "relative_path", "absent"), "the shard is missing"),
        (lambda m: setattr(stored(m), "length", 1 << 40), "is cut short"),
        (lambda m: setattr(stored(m), "transform_descriptors", ["stream.zstd/1"]), "stream.zstd"),
        (lambda m: m.planner_data.update({"cut.1": ("cut", 0)}), "another entry has its path"),
        (lambda m: m.planner_data.update({"cut.1": ("cut", 1 << 50)}), "has the index"),
        (
            lambda m: setattr(m.state_dict_metadata["cut.1"].properties, "dtype", torch.int32),
            "but .metadata says",
        ),
    ],
)
def test_wrong_metadata_is_refused_by_name(altered, command, change, message, tmp_path):
    error = command("convert", altered(change), tmp_path / "out.pt", status=1).stderr
    assert '"cut.1"' in error and message in error


def test_an_unfinished_folder_is_refused(altered, command):
    folder = altered()
    (folder / ".metadata").unlink()
    assert "no .metadata: the save did not finish" in command("inspect", folder, status=1).stderr
