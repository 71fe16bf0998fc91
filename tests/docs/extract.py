"""extract.py PAGE...: writes the C++ blocks of the manual's pages as source files.

The tutorial's complete programs are tutorial1.cpp and so on, each recipe has the name on its first
line, and the whole files of extending.md are manual_extending.cpp. All else is manual.cpp.
"""

import re
import sys
from pathlib import Path

DECLARATION = re.compile(r"^(int main|void|class|template|boost::asio::awaitable)", re.MULTILINE)


def write(name: str, text: str) -> None:
    """A file that has not changed keeps its time, and is not compiled again."""
    path = Path(name)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")


parts = ['#include "docs/prelude.hpp"']
whole_files = []
programs = 0
for page in map(Path, sys.argv[1:]):
    text = page.read_text("utf-8")
    for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        line = text.count("\n", 0, block.start(1)) + 1
        code = f'#line {line} "{page}"\n{block[1]}'
        if page.name == "tutorial.md" and "int main" in code:
            write(f"tutorial{(programs := programs + 1)}.cpp", code)
        elif page.name == "recipes.md":
            write(block[1].split()[1], code)
        elif page.name == "extending.md":
            whole_files.append(code)
        else:
            parts.append(
                code if DECLARATION.search(code) else f"void block{len(parts)}() {{\n{code}}}"
            )
assert len(parts) > 1, "no C++ blocks were found"
write("manual.cpp", "\n".join(parts))
write("manual_extending.cpp", "\n".join(whole_files))
