"""tidy.py [--all]: runs clang-tidy on the C++ files that changed since the release.

Nearly all of its time goes on libtorch's headers, so it takes the build's own translation units,
each of which includes many files, and as few of them as reach every changed file.
"""

import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/release"
PRECOMPILED = BUILD / "tidy.pch"
ALIKE = ["-O0", "-fPIC"]  # A unit and its precompiled header must agree on these.
INCLUDE = re.compile(r'^#include ["<](.+)[">]', re.MULTILINE)


@dataclass
class Unit:
    source: Path
    flags: list[str]
    files: set[Path]

    @property
    def uses_torch(self) -> bool:
        return any(file.name == "value.hpp" for file in self.files)


def files_reached(source: Path, folders: list[Path]) -> set[Path]:
    reached, left = {source}, [source]
    while left:
        file = left.pop()
        for name in INCLUDE.findall(file.read_text("utf-8")):
            candidates = ((folder / name).resolve() for folder in [file.parent, *folders])
            found = next((path for path in candidates if path.is_file()), None)
            if found and found not in reached:
                reached.add(found)
                left.append(found)
    return reached


def units() -> list[Unit]:
    found = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text("utf-8")):
        source = Path(entry["file"])
        if re.search("manual|precompiled|tutorial", entry["output"]):
            continue
        # Clang cannot read GCC's precompiled header.
        command = re.sub(r" -include \S+cmake_pch\S+| -o .*| -fno-tree\S+", "", entry["command"])
        flags = shlex.split(command)[1:]
        folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
        found.append(Unit(source, flags, files_reached(source, folders)))
    return found


def fewest_reaching(files: set[Path], candidates: list[Unit]) -> list[Unit]:
    chosen: list[Unit] = []
    # Sources first: the units that they need reach most of the headers anyway.
    for file in sorted(files, key=lambda file: (file.suffix, file)):
        reaching = [unit for unit in candidates if file in unit.files]
        if not reaching:
            sys.exit(f"no target compiles {file}")
        if not any(unit in chosen for unit in reaching):
            chosen.append(max(reaching, key=lambda unit: len(unit.files & files)))
    return chosen


def precompile(unit: Unit) -> None:
    """The build's precompiled header, for Clang. It saves a third of each unit's time."""
    header = BUILD / "CMakeFiles/hodcart_precompiled.dir/cmake_pch.hxx"
    command = ["clang++-22", *unit.flags, *ALIKE, "-w", "-fpch-instantiate-templates"]
    subprocess.run([*command, "-c", "-x", "c++-header", header, "-o", PRECOMPILED], check=True)


def is_clean(unit: Unit) -> bool:
    quiet = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
    command = ["clang-tidy", "--quiet", str(unit.source), "--", *unit.flags, *quiet]
    if unit.uses_torch:
        command += [*ALIKE, "-include-pch", str(PRECOMPILED)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        print(done.stdout, flush=True)
    return done.returncode == 0


def main() -> int:
    changed = subprocess.check_output([ROOT / "scripts/changed"], text=True).splitlines()
    chosen = units()
    precompile(next(unit for unit in chosen if "hodcart_handoff" in str(unit.source)))
    if sys.argv[1:] != ["--all"] and ".clang-tidy" not in changed:
        files = {ROOT / name for name in changed if name.endswith((".cpp", ".hpp"))}
        chosen = fewest_reaching(files - {ROOT / "tests/docs/prelude.hpp"}, chosen)
    print(f"clang-tidy: {len(chosen)} translation units", flush=True)
    with ThreadPoolExecutor(int(subprocess.check_output("nproc"))) as pool:
        return 0 if all(list(pool.map(is_clean, chosen))) else 1


if __name__ == "__main__":
    sys.exit(main())
