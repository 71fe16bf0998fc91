"""Runs Python programs in processes of their own."""

import subprocess
import sys
import textwrap

PRELUDE = "import gc, os, signal, sys, threading, time\nimport torch, hodcart\n"


def run_script(folder, code, *args, status=0, prelude=PRELUDE, timeout=200, variables=None):
    (folder / "script.py").write_text(prelude + textwrap.dedent(code))
    words = [sys.executable, "-B", folder / "script.py", *map(str, args)]
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=timeout, cwd=folder, env=variables
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
