"""A trial of how long a header takes to compile."""

import os
import subprocess
from time import perf_counter

from harness import ROOT
from serve import Measurements, Request, serve

SOURCES = {
    "hodcart": "#include <hodcart/pool.hpp>\n"
    "void f(hodcart::Pool& pool, at::Tensor t) { pool.addjob([t] { t.add_(1); }); }",
    "Tensor.h": "#include <ATen/core/Tensor.h>\nvoid f(at::Tensor t) { t.add_(1); }",
}


def compile_file(request: Request) -> Measurements:
    folders = [
        ROOT / "runtime/pool",
        ROOT / "serialize/handoff",
        "serialize/base",
        os.environ["CONDA_PREFIX"],
    ]
    flags = [
        "-std=c++20",
        "-O2",
        "-c",
        "-o",
        os.devnull,
        *(f"-I{folder}/include" for folder in folders),
    ]
    start = perf_counter()
    subprocess.run(
        [os.environ["CXX"], *flags, "-xc++", "-"],
        input=SOURCES[request["contender"]],
        text=True,
        check=True,
    )
    return {"seconds": perf_counter() - start}


if __name__ == "__main__":
    serve({"compile_file": compile_file})
