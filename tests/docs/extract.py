"""extract.py OUT PAGE...: writes the C++ blocks of the manual's pages as one source file."""

import re
import sys
from pathlib import Path

DECLARATION = re.compile(r"^(int main|void|class|template|boost::asio::awaitable)", re.MULTILINE)

out, *pages = map(Path, sys.argv[1:])
parts = ['#include "docs/prelude.hpp"']
for page in pages:
    text = page.read_text("utf-8")
    for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        line = text.count("\n", 0, block.start(1)) + 1
        code = f'#line {line} "{page}"\n{block[1]}'
        parts.append(code if DECLARATION.search(code) else f"void block{len(parts)}() {{\n{code}}}")
assert len(parts) > 1, "no C++ blocks were found"
out.write_text("\n".join(parts), "utf-8")
