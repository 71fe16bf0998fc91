"""The hodcart command."""

import json
import resource
import signal
import subprocess
import zlib

import numpy as np
import pytest
import safetensors.torch
import torch


def test_inspect_shows_shapes_sizes_sharing_and_plain_values(command, saved):
    weight = torch.ones(4, 256)
    path = saved({"model": {"w": weight, "tied": weight.t()}, "step": 3, "betas": (0.9, 0.5)})
    assert command("inspect", path).stdout.splitlines()[1:] == [
        "  model: Dict of 2",
        "    w: float32 [4, 256], 4.0 KiB",
        "    tied: float32 [256, 4], 4.0 KiB, strides [1, 256], shares memory with model.w",
        "  step: 3",
        "  betas: (0.9, 0.5)",
        "2 tensors in 1 storage of 4.0 KiB",
    ]


def test_the_table_has_checksums_in_logical_order(command, saved):
    tensor = torch.arange(6, dtype=torch.int16).view(2, 3).t()
    rows = json.loads(command("inspect", "--json", "--checksum", saved({"a": [tensor]})).stdout)
    crc = f"{zlib.crc32(tensor.contiguous().numpy()):08x}"
    assert rows["tensors"] == [
        {"name": "a.0", "dtype": "int16", "shape": [3, 2], "crc32": crc, "storage": 0}
    ]


def test_only_checksum_reads_the_data(command, saved):
    path = saved(torch.full((100,), 65, dtype=torch.uint8))
    path.write_bytes(path.read_bytes().replace(b"A" * 100, b"B" * 100))
    command("inspect", path)
    assert "CRC mismatch" in command("inspect", "--checksum", path, status=1).stderr


def test_keys_stay_text(command, saved):
    key = '\x1b[2J"\n\u202e\x9b'
    path = saved({key: torch.ones(1), "text": key})
    table = command("inspect", "--json", path).stdout
    assert json.loads(table)["tensors"][0]["name"] == key
    for text in [
        table,
        command("inspect", path).stdout,
        command("diff", path, saved({}, "b.pt"), status=1).stdout,
    ]:
        assert not set(text) & set("\x1b\u202e\x9b")


def test_a_graph_with_countless_paths_is_listed_once(command, saved):
    graph = [torch.ones(1)]
    for _ in range(100):
        graph = [graph, graph]
    table = json.loads(command("inspect", "--json", "--checksum", saved(graph)).stdout)
    assert (table["every_path"], len(table["tensors"])) == (False, 1)
    assert len(command("inspect", saved(graph)).stdout.splitlines()) < 300
    assert (
        "expand"
        in command("inspect", "--checksum", saved(torch.ones(1).expand(2**40)), status=1).stderr
    )


def test_convert_picks_a_key_and_replaces_its_output(command, saved, tmp_path):
    path = saved(
        {"state": {"model": {"body.w": torch.ones(2), "head.w": torch.zeros(1)}}, "step": 1}
    )
    out = tmp_path / "out.safetensors"
    command("convert", path, out, "--key", "state.model")
    assert set(safetensors.torch.load_file(out)) == {"body.w", "head.w"}
    command("convert", path, out, "--key", "state.model.body")
    assert '"step" is 1' in command("convert", path, out, status=1).stderr
    assert 'no key "nope"' in command("convert", path, out, "--key", "nope", status=1).stderr
    assert set(safetensors.torch.load_file(out)) == {"w"}
    command("convert", path, tmp_path / "out.t7")
    command("diff", path, tmp_path / "out.t7")


def test_diff_lists_keys_with_the_largest_error(command, saved):
    nan = float("nan")
    same = {"nan": torch.tensor([nan, 1.0]), "set": {1}}
    first = saved(
        same
        | {
            "w": torch.tensor([1.0, 2, 3]),
            "n": 1,
            "s": torch.ones(2),
            "big": torch.tensor(2**60),
            "a": 0,
        },
        "a.pt",
    )
    second = saved(
        same
        | {
            "w": torch.tensor([1.0, 2.5, 2]),
            "n": 2,
            "s": torch.ones(3),
            "big": torch.tensor(2**60 + 1),
        },
        "b.pt",
    )
    assert command("diff", first, first).stdout == ""
    assert command("diff", first, second, status=1).stdout.splitlines() == [
        "w: 2 of 3 elements differ, largest error 1",
        "n: 1 against 2",
        "s: shape [2] against [3]",
        "big: 1 of 1 elements differ, largest error 1",
        f"a: only in {first}",
    ]


@pytest.mark.parametrize("size", [4, 100_001])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_diff_counts_extreme_values_in_any_piece(command, saved, size, dtype):
    nan, inf, huge = float("nan"), float("inf"), 2.0**127
    pairs = {"same": (nan, nan), "zero": (0.0, -0.0), "both": (inf, inf)}
    pairs |= {"nan": (nan, 1), "inf": (-inf, inf), "huge": (huge, -huge)}
    first, second = ({name: torch.zeros(size, dtype=dtype) for name in pairs} for _ in range(2))
    for name, (ours, theirs) in pairs.items():
        first[name][0], second[name][0] = ours, theirs
        second[name][-1] = 3
    lines = command("diff", saved(first), saved(second, "b.pt"), status=1).stdout.splitlines()
    errors = [(1, "3")] * 3 + [(2, "nan"), (2, "inf"), (2, "3.40282e+38")]
    assert lines == [
        f"{name}: {count} of {size} elements differ, largest error {largest}"
        for name, (count, largest) in zip(pairs, errors, strict=True)
    ]


def test_exit_statuses(command, saved, tmp_path):
    assert "absent.pt" in command("inspect", tmp_path / "absent.pt", status=1).stderr
    command("diff", saved(1), tmp_path / "absent.pt", status=2)
    command(status=2)
    command("inspect", "--nope", saved(1), status=2)
    command("convert", saved(1), tmp_path / "out", "--format", "nope", status=2)
    command("convert", saved(1), tmp_path / "out.safetensor", status=2)
    assert "inspect" in command("--help").stdout


def names_in(command, path):
    return [row["name"] for row in json.loads(command("inspect", "--json", path).stdout)["tensors"]]


def test_a_whole_module_has_its_state_dicts_names(command, saved, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    command("convert", saved(model), tmp_path / "out.safetensors")
    command("diff", saved(model), tmp_path / "out.safetensors")
    assert names_in(command, saved(torch.fx.symbolic_trace(model))) == ["0.weight", "0.bias"]
    compiled = torch.compile(model, backend="eager")
    assert names_in(command, saved(compiled)) == list(compiled.state_dict())


def test_objects_as_keys_have_their_own_names(command, saved):
    keys = [np.int64(3), np.int64(-4), signal.SIGINT, signal.SIGKILL]
    assert names_in(command, saved(dict.fromkeys(keys, torch.ones(1)))) == [
        "3",
        "-4",
        "Signals(2)",
        "Signals(9)",
    ]


def test_convert_takes_just_the_tensors_and_sets_metadata(command, saved, tmp_path):
    weights = {"w": torch.ones(2), "b": torch.ones(1)}
    out = tmp_path / "out.safetensors"

    def written():
        with safetensors.safe_open(out, "pt") as file:
            return sorted(file.keys()), file.metadata()

    flat = saved(weights | {"epoch": 3})
    assert "--tensors-only" in command("convert", flat, out, status=1).stderr
    assert 'left out "epoch"' in command("convert", flat, out, "--tensors-only").stderr
    assert written() == (["b", "w"], {"format": "pt"})
    inside = saved({"state_dict": weights | {"state_dict": {}}})
    command("convert", "--metadata", "a=b=c", inside, out, "--key", "state_dict", "--tensors-only")
    assert written() == (["b", "w"], {"format": "pt", "a": "b=c"})
    command("convert", inside, out, "--metadata", "a", status=2)

    source = tmp_path / "in.safetensors"
    safetensors.torch.save_file({"a.w": torch.ones(2), "b.w": torch.ones(2)}, source, {"rank": "8"})
    command("convert", source, out, "--key", "a")
    assert written() == (["w"], {"rank": "8"})
    assert '"rank"' in command("convert", source, tmp_path / "out.t7", status=1).stderr


def test_a_part_does_not_bring_its_whole_storage(command, saved, tmp_path):
    flat = torch.full((1 << 18,), 65, dtype=torch.uint8)
    command("convert", saved({"a": flat[:10], "b": flat[10:]}), tmp_path / "a.pt", "--key", "a")
    assert b"A" * 11 not in (tmp_path / "a.pt").read_bytes()


def test_running_out_of_memory_is_said_in_words(build, tmp_path):
    size = 1 << 36
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with open(tmp_path / "huge.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)
    done = subprocess.run(
        [build / "bin/hodcart", "convert", tmp_path / "huge.safetensors", tmp_path / "out.pt"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (size // 4, size // 4)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "huge.safetensors: out of memory" in done.stderr


def test_bench_handoff_answers_for_sizes_and_for_a_checkpoint(command, saved):
    path = saved({"w": torch.ones(1000), "step": 3})
    output = command("bench", "handoff", "--sizes", "1KiB,8MiB", "--rounds", "6", path).stdout
    rows = [line for line in output.splitlines() if line.count("(") >= 3]
    names = ["a tensor of 64 B", "a tensor of 1.0 KiB", "a tensor of 8.0 MiB", f"{path} (3.9 KiB)"]
    assert [row.split("  ")[0] for row in rows] == names
    assert "Copying starts to cost" in output
    assert (
        "quarter of the memory" in command("bench", "handoff", "--sizes", "9PiB", status=1).stderr
    )
    command("bench", "handoff", "--sizes", "large", status=2)
    assert "absent.pt" in command("bench", "handoff", "absent.pt", status=1).stderr
