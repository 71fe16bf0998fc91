"""Values between Python, files and other processes."""

import argparse
import collections
import os
import threading

import numpy as np
import pytest
import torch

import hodcart


def test_plain_values_come_back_as_they_were(tmp_path):
    value = {
        "numbers": [None, True, -(2**63), 2**70, -(2**70), 0.5, 1 + 2j],
        "texts": ("é", "\udc80", b"\xff", bytearray(b"a")),
        (1, "key"): {3: {1, 2}},
        "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cpu")],
        "counts": collections.Counter("aab"),
    }
    hodcart.save(value, tmp_path / "ours.pt")
    torch.save(value, tmp_path / "theirs.pt")
    for loaded in [
        torch.load(tmp_path / "ours.pt", weights_only=False),
        *map(hodcart.load, tmp_path.iterdir()),
    ]:
        assert repr(loaded) == repr(value)
    state = np.random.RandomState(1).get_state()
    assert np.array_equal(hodcart.deserialize(hodcart.serialize(state))[1], state[1])
    assert hodcart.deserialize(hodcart.serialize(np.float32(0.5))) == 0.5


def test_identity_cycles_and_parameters_are_kept():
    base = torch.arange(6.0)
    value = [base, base, base[2:], torch.nn.Parameter(torch.ones(1))]
    value.append(value)
    loaded = hodcart.deserialize(hodcart.serialize(value))
    assert loaded[0] is loaded[1] and loaded[4] is loaded
    assert loaded[2].data_ptr() == loaded[0][2:].data_ptr()
    assert isinstance(loaded[3], torch.nn.Parameter) and loaded[3].requires_grad
    deep = []
    for _ in range(100_000):
        deep = [deep]
    with pytest.raises(hodcart.Error, match="nest"):
        hodcart.serialize(deep)


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors", "a.npz"])
def test_a_state_dict_passes_through_each_format(tmp_path, name):
    ours, theirs = (
        torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)) for _ in "ab"
    )
    hodcart.save(ours.state_dict(), tmp_path / name)
    loaded = hodcart.load(tmp_path / name, mmap=True)
    theirs.load_state_dict(loaded)
    assert torch.equal(ours[0].weight, theirs[0].weight)
    assert name != "a.pt" or loaded._metadata == ours.state_dict()._metadata


def test_nothing_in_a_file_is_executed(tmp_path):
    class Bomb:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save([argparse.Namespace(rate=0.1), Bomb(), {Bomb()}], tmp_path / "in.pt")
    settings, bomb, inside = hodcart.load(tmp_path / "in.pt")
    assert settings.class_name() == "argparse.Namespace" and settings["rate"] == 0.1
    assert isinstance(bomb, hodcart.Object) and isinstance(inside, hodcart.Object)
    assert not (tmp_path / "ran").exists()
    hodcart.save(settings, tmp_path / "out.pt")
    assert torch.load(tmp_path / "out.pt", weights_only=False) == argparse.Namespace(rate=0.1)
    with pytest.raises(TypeError, match="cannot store"):
        hodcart.save(lambda: 0, tmp_path / "out.pt")


def test_a_checkpoint_is_a_snapshot(tmp_path):
    weights = torch.zeros(1000)
    run = hodcart.Checkpoints(tmp_path, keep=1)
    assert run.latest() is None
    run.save(3, {"w": weights}, hodcart.random_state())
    weights += 1
    drawn = torch.rand(2)
    last = run.latest()
    hodcart.set_random_state(last.own)
    assert last.step == 3 and last.state["w"].sum() == 0 and torch.equal(torch.rand(2), drawn)
    with pytest.raises(ValueError, match="step 2"):
        run.save(2, {})


def test_an_inbox_gets_shared_tensors_and_waits_without_the_gil():
    name, departures = f"python-{os.getpid()}", []
    shared = hodcart.shared_empty([4], torch.int64).zero_()
    with hodcart.Inbox(name, on_leave=departures.append) as inbox:
        with pytest.raises(TimeoutError):
            inbox.receive(0.01)
        with hodcart.Outbox(name, capacity=1) as outbox:
            threading.Timer(0.1, outbox.send, [{"shared": shared}]).start()
            inbox.receive()["shared"][0] = 7
            outbox.send(None)
            with pytest.raises(TimeoutError):
                outbox.send("too many", timeout=0.05)
        inbox.close()
        assert list(inbox) == [None] and inbox.drained()
    assert shared[0] == 7 and departures == [hodcart.Departure(os.getpid(), "closed", "")]
