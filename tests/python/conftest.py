import importlib
import itertools
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

BUILD = Path(os.environ.get("HODCART_BUILD", Path(__file__).parents[2] / "build/release"))
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture
def command():
    def run(*args, status=0):
        done = subprocess.run(
            [BUILD / "bin/hodcart", *args], capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def saved(tmp_path):
    def save(value, name="in.pt", **options):
        torch.save(value, tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.fixture
def peer(tmp_path):
    """Sends a request to a C++ program. The reply has to pass torch.load's default checks."""

    def ask(program, request):
        paths = [tmp_path / "request.pt", tmp_path / "reply.pt"]
        torch.save(request, paths[0])
        done = subprocess.run([BUILD / "tests" / program, *paths], capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return torch.load(paths[1])

    return ask


@pytest.fixture
def answers():
    """It is imported late, since some builds have tests of C++ programs and no package."""
    return importlib.import_module("answers")


@pytest.fixture
def ask(answers):
    return answers.images


@pytest.fixture
def tables(answers):
    return answers.tables


@pytest.fixture
def hear(answers, tmp_path):
    def send(clips, **request):
        paths = [tmp_path / f"{number:03}.clip" for number in range(len(clips))]
        for path, data in zip(paths, clips, strict=True):
            path.write_bytes(data)
        return answers.audio(request | {"files": paths})[0]

    return send


@pytest.fixture
def folder(tmp_path):
    def make(files):
        for name, data in files.items():
            path = tmp_path / "train" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return str(tmp_path / "train")

    return make


@pytest.fixture
def file(tmp_path):
    numbers = itertools.count()

    def write(text, /, extension="csv", **options):
        path = tmp_path / f"{next(numbers)}.{extension}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return {"files": [str(path)]} | options

    return write


@pytest.fixture
def parquet(tmp_path):
    def write(columns, name="t.parquet", metadata=None, **options):
        pq.write_table(pa.table(columns, metadata=metadata), tmp_path / name, **options)
        return str(tmp_path / name)

    return write
