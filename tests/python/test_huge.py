"""Archives past the 32 bits of a plain zip file. Each has a small member after the huge one."""

import json
import os
import zipfile

import numpy as np
import pytest
import torch

SIZE = 2**32 + 64

pytestmark = pytest.mark.skipif(
    "HODCART_HUGE" not in os.environ,
    reason="set HODCART_HUGE=1; it needs 9 GiB of disk and 5 of memory",
)


def arrays():
    huge = np.zeros(SIZE, np.uint8)
    huge[[0, 2**31, -1]] = [5, 6, 7]
    return {"huge": huge, "small": np.arange(3)}


def save_tensors(path, **members):
    torch.save({name: torch.from_numpy(array) for name, array in members.items()}, path)


@pytest.mark.parametrize(
    ("suffix", "write", "read"),
    [
        (".pt", save_tensors, torch.load),
        (".npz", np.savez, np.load),
        (".npz", np.savez_compressed, np.load),
    ],
)
def test_a_file_of_over_4_gib(command, tmp_path, suffix, write, read):
    theirs, ours = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    write(theirs, **arrays())
    command("convert", theirs, ours)
    theirs.unlink()
    assert zipfile.ZipFile(ours).testzip() is None
    assert len(json.loads(command("inspect", "--json", "--checksum", ours).stdout)["tensors"]) == 2
    back = {name: np.asarray(member) for name, member in read(ours).items()}
    ours.unlink()
    huge = back["huge"]
    assert (len(huge), np.count_nonzero(huge)) == (SIZE, 3)
    assert (huge[[0, 2**31, -1]].tolist(), back["small"].tolist()) == ([5, 6, 7], [0, 1, 2])
