"""Runs the README's Python example on an installed package. With --bundled, also checks that the
package has brought every library that it loads."""

import re
import runpy
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from PIL import Image


def loaded_libraries():
    return set(re.findall(r"/\S+\.so\S*", Path("/proc/self/maps").read_text()))


readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
before = loaded_libraries()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    for number in range(8):
        Path(f"train/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (300, 200), (200 * (number % 2), 0, 0)).save(
            f"train/{number % 2}/{number}.jpg"
        )
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    hodcart = runpy.run_path("example.py")["hodcart"]
    Path("a.jsonl").write_text('{"x": 1}\n')
    assert hodcart.table_files("a.jsonl")[0]["x"] == torch.tensor(1)
    assert hodcart.Tokenizer and hodcart.decoded_audio

if "--bundled" in sys.argv:
    of_every_system = re.compile(
        r"/lib(c|m|dl|rt|z|pthread|resolv|util|mvec|atomic|gcc_s|stdc\+\+)\.so"
    )
    new = loaded_libraries() - before
    foreign = [
        path
        for path in new
        if not re.search("site-packages|lib-dynload", path) and not of_every_system.search(path)
    ]
    assert not foreign, foreign
print("the package works:", hodcart.__file__)
