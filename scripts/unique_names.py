"""Fails if two of the libraries' files define one type or inline function.

Neither compiler nor linker sees that, and a program then runs the wrong one.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UNNAMED = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
NAMESPACE = re.compile(r"namespace ([\w:]+) \{|(\}  // namespace)")
DEFINITION = re.compile(
    r"(?:struct|class|enum class) (\w+)(?: final)?(?: : [^;]*|(?: : .*)? \{.*)$"
    r"|(?:\[\[.*\]\] )?inline [^=(]*? (\w+)(?:\(| =)"
)


def names_in(text: str) -> set[str]:
    names = set()
    scope: list[str] = []
    for line in UNNAMED.sub("", text).splitlines():
        if found := NAMESPACE.match(line):
            scope = scope[:-1] if found[2] else [*scope, found[1]]
        elif found := DEFINITION.match(line):
            names.add("::".join([*scope, found[1] or found[2]]))
    return names


def main() -> int:
    files = defaultdict(list)
    for path in sorted([*ROOT.glob("runtime/**/*.?pp"), *ROOT.glob("serialize/**/*.?pp")]):
        for name in names_in(path.read_text("utf-8")):
            files[name].append(str(path.relative_to(ROOT)))
    repeated = {name: paths for name, paths in files.items() if len(paths) > 1}
    for name, paths in repeated.items():
        print(f"{name} is defined in {' and '.join(paths)}")
    return 1 if repeated else 0


if __name__ == "__main__":
    sys.exit(main())
