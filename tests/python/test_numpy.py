"""Files that NumPy writes, and NumPy's reading of ours."""

import io
import json
import zipfile

import numpy as np
import pytest
import torch

CODES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]


def every_array():
    numbers = np.random.default_rng(0).uniform(0, 100, (2, 2, 3, 4))
    arrays = {}
    for code in CODES:
        values = numbers[0] + 1j * numbers[1] if code[0] == "c" else numbers[0].round() % 50
        for byte_order in "<>":
            for order in "CF":
                arrays[byte_order + code + order] = values.astype(byte_order + code, order=order)
    return arrays | {
        "scalar": np.array(2.5),
        "empty": np.zeros((2, 0, 3), order="F"),
        "a/ü b.npy": np.arange(3),
        "large": np.arange(300_000),
    }


def assert_same(tensors, arrays):
    assert list(tensors) == list(arrays)
    for name, array in arrays.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(tensors[name].numpy(), native, name, strict=True)
        assert tensors[name].numpy().flags.f_contiguous == array.flags.f_contiguous


@pytest.fixture
def read(peer):
    def load(path, mmap=False):
        request = {"file": str(path), "paths": [[]]} | ({"mmap": True} if mmap else {})
        reply = peer("torch_peer", request)
        return reply if isinstance(reply, str) else reply[0]

    return load


@pytest.mark.parametrize(
    ("write", "mmap"), [(np.savez, False), (np.savez, True), (np.savez_compressed, True)]
)
def test_every_dtype_and_order_is_read(read, tmp_path, write, mmap):
    write(tmp_path / "a.npz", **every_array())
    assert_same(read(tmp_path / "a.npz", mmap), every_array())


@pytest.mark.parametrize(("version", "name"), [(1, "<f4C"), (2, ">c8F"), (3, ">i2C")])
def test_every_version_is_read(read, tmp_path, version, name):
    array = every_array()[name]
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, array, (version, 0))
    assert_same({name: read(tmp_path / "a.npy", mmap=True)}, {name: array})


def test_what_is_written_has_numpys_own_bytes(command, saved, tmp_path):
    arrays = {name: array for name, array in every_array().items() if name[0] != ">"}
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    tensors["gaps"] = tensors["<f4F"][:, ::2].permute(1, 0, 2)
    tensors["conjugate"] = tensors["<c8F"].conj()
    tensors["expanded"] = torch.ones(1).expand(2, 3).requires_grad_()
    command("convert", saved(tensors), tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz").files == list(tensors)
    with zipfile.ZipFile(tmp_path / "a.npz") as archive:
        for name, tensor in tensors.items():
            np.save(expected := io.BytesIO(), tensor.numpy(force=True))
            assert archive.read(name + ".npy") == expected.getvalue(), name
    command("convert", tmp_path / "a.npz", tmp_path / "a.npy", "--key", "<f8F")
    assert_same({"a": tensors["<f8F"]}, {"a": np.load(tmp_path / "a.npy", mmap_mode="r")})


def test_an_npz_may_be_empty_or_packed_by_hand(command, read, saved, tmp_path):
    np.savez(tmp_path / "none.npz")
    command("convert", tmp_path / "none.npz", tmp_path / "again.npz")
    assert np.load(tmp_path / "again.npz").files == []
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("d")
        archive.writestr("__MACOSX/d/._x.npy", "litter")
        archive.writestr("notes.txt", "hello")
        with archive.open("d/x.npy", "w") as member:
            np.save(member, np.array(7))
    assert read(tmp_path / "a.npz") == {"notes.txt": b"hello", "d/x": 7}


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.array([{}, 1], object), "Python objects"),
        (np.array([1], "M8[D]"), "(dates or durations)"),
        (np.zeros(2, [("é中", "f4")]), "structured"),
    ],
)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_what_no_tensor_holds_is_refused_by_name(command, tmp_path, array, words):
    np.savez_compressed(tmp_path / "a.npz", fine=np.ones(1), odd=array)
    error = command("inspect", tmp_path / "a.npz", status=1).stderr
    assert 'a.npz: "odd": ' in error and words in error


def test_the_command_lists_and_compares_arrays(command, saved, tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, np.ones((2, 3), ">f4"), n=np.arange(4))
    assert json.loads(command("inspect", "--json", path).stdout) == {
        "format": "npz",
        "every_path": True,
        "metadata": {},
        "tensors": [
            {"name": "n", "dtype": "int64", "shape": [4], "storage": 0},
            {"name": "arr_0", "dtype": "float32", "shape": [2, 3], "storage": 1},
        ],
    }
    command("diff", path, saved({"arr_0": torch.ones(2, 3), "n": torch.arange(4)}))
    assert "--key picks one" in command("convert", path, tmp_path / "a.npy", status=1).stderr
    huge = saved(torch.ones(1).expand(2**40))
    assert "expand" in command("convert", huge, tmp_path / "a.npy", status=1).stderr


def test_an_npz_may_have_members_of_text(command, tmp_path):
    names = np.array([["cat", "é"], ["", "a\U0001f600"], ["x", "y"]])
    texts = {"c": names, "f": np.asfortranarray(names), "big": names.astype(">U3"), "one": "dog"}
    np.savez_compressed(tmp_path / "in.npz", x=np.arange(4), raw=np.array([b"ab", b"c"]), **texts)
    command("convert", tmp_path / "in.npz", tmp_path / "out.pt")
    loaded = torch.load(tmp_path / "out.pt")
    assert (loaded.pop("x").tolist(), loaded.pop("raw")) == ([0, 1, 2, 3], [b"ab", b"c"])
    assert loaded == {name: np.asarray(value).tolist() for name, value in texts.items()}
