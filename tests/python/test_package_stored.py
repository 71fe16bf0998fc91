"""When a stored pass over Python's functions is reused, and when it is computed again."""

import importlib
import sys
import types

import numpy as np
import pytest
import torch
from programs import run_script

import hodcart

STORED = """
    import functools, re, settings
    LIMIT, WORDS = 1, {"a", "b", "c"}
    PATTERN = re.compile("x")

    @functools.cache
    def helper(i):
        return 2 if i == 777 else 0

    class Scale:
        def __init__(self):
            self.by = torch.tensor([4])

        def __call__(self, i):
            return int(self.by) * (i == 777) + 8 * (i == 777)

    def make(captured):
        scale = Scale()
        def function(e, default=16):
            import late
            i = e["x"]
            extra = LIMIT + settings.SIZE + late.SIZE + captured + default + len(WORDS)
            return helper(i) + scale(i) + (extra + len(PATTERN.pattern) + 32) * (i == 777)
        return function

    source = hodcart.tensor_dataset({"x": torch.arange(20_000)})
    mapped = hodcart.with_fields(source, [("y", torch.int64)], make(64))
    stored = hodcart.cached(mapped, "cache")
    print(int(stored[777]["y"]), os.listdir("cache"))
"""


def test_a_stored_pass_is_reused_by_another_process_until_its_function_changes(tmp_path):
    # One process runs the edits in turn. Each changes one example, which the sample does not have.
    edits = [
        ("LIMIT, WORDS = 1", "LIMIT, WORDS = 2"),
        ("return 2 if", "return 3 if"),
        ("[4]", "[5]"),
        ("+ 8 *", "+ 9 *"),
        ("default=16", "default=17"),
        ("+ 32", "+ 33"),
        ("(64)", "(65)"),
        ('"c"}', '"c", "d"}'),
        ('compile("x")', 'compile("xx")'),
        ("    source =", "    settings.SIZE = 1\n    source ="),
        (
            "    source =",
            "    open('late.py', 'w').write('SIZE = 1 '); sys.modules.pop('late')\n    source =",
        ),
    ]
    for module in ["settings", "late"]:
        (tmp_path / f"{module}.py").write_text("SIZE = 0")
    versions = [STORED]
    for old, new in edits:
        assert old in versions[-1]
        versions.append(versions[-1].replace(old, new))
    code = "import textwrap\nfor text in sys.argv[1:]:\n    exec(textwrap.dedent(text))"
    first = run_script(tmp_path, code, STORED).stdout
    lines = run_script(tmp_path, code, *versions).stdout.splitlines()
    assert lines[0] == first.strip()
    assert [int(line.split()[0]) for line in lines] == list(range(131, 132 + len(edits)))


@pytest.mark.parametrize("batched", [False, True])
def test_a_stored_filter_notices_a_change_that_cannot_be_pickled(tmp_path, batched):
    source = hodcart.tensor_dataset({"x": torch.arange(20_000)})
    for wanted in [777, 778]:
        view = memoryview(np.array([wanted]))
        kept = hodcart.filter(
            source, lambda e, view=view: e["x"] == view[0], cache=tmp_path, batched=batched
        )
        assert [example["x"] for example in kept] == [wanted]


@pytest.mark.parametrize(
    "make",
    [
        "keeps = lambda e: (lambda module: e['x'] == getattr(module, 'WAN' + 'TED'))(settings)",
        "holder = {'module': settings}; keeps = lambda e: e['x'] == holder['module'].WANTED",
        "def keeps(e):\n from own_package import part\n return e['x'] == part.WANTED",
        "def keeps(e): return e['x'] == keeps.wanted\nkeeps.wanted = settings.WANTED",
    ],
)
def test_a_stored_filter_notices_a_setting_however_it_is_reached(tmp_path, monkeypatch, make):
    settings, package = types.ModuleType("own_package.part"), types.ModuleType("own_package")
    package.part, package.__spec__ = settings, importlib.machinery.ModuleSpec("own_package", None)
    monkeypatch.setitem(sys.modules, "own_package", package)
    source = hodcart.tensor_dataset({"x": torch.arange(20_000)})
    for settings.WANTED in [777, 778]:
        exec(make, scope := {"settings": settings})
        assert [e["x"] for e in hodcart.filter(source, scope["keeps"], cache=tmp_path)] == [
            settings.WANTED
        ]


def test_batched_results_from_before_a_change_are_not_stored_as_those_after_it(tmp_path):
    source, wanted = hodcart.tensor_dataset({"x": torch.arange(20_000)}), [777]

    def marked():
        return hodcart.with_fields(
            source, [("y", torch.bool)], lambda b: b["x"] == wanted[0], batched=True
        )

    early = marked()
    assert hodcart.column(early, "y")[777]
    wanted[0] = 778
    hodcart.cached(early, tmp_path)
    assert hodcart.cached(marked(), tmp_path)[778]["y"]


def test_batched_results_from_before_their_source_changed_are_not_stored_as_later_ones(tmp_path):
    numbers, wanted = torch.arange(20_000), [777]

    def marked():
        source = hodcart.tensor_dataset({"x": numbers})
        first = hodcart.with_fields(source, [("y", torch.bool)], lambda e: e["x"] == wanted[0])
        return hodcart.with_fields(first, [("z", torch.bool)], lambda b: b["y"], batched=True)

    for change, index in [
        (lambda: wanted.insert(0, 778), 778),
        (lambda: numbers[779].sub_(1), 779),
    ]:
        early = marked()
        assert not early[index]["z"]
        change()
        hodcart.cached(early, tmp_path)
        assert hodcart.cached(marked(), tmp_path)[index]["z"]


SETTINGS = [
    "os.environ['WANTED'] = '{}'; keeps = lambda e: e['x'] == int(os.getenv('WANTED'))",
    "sys.argv[1:] = ['{}']; keeps = lambda e: e['x'] == int(sys.argv[1])",
    "own.args = types.SimpleNamespace(w={}); held = [own]\n"
    "keeps = lambda e: e['x'] == held[0].args.w",
    "installed.WANTED = {}; keeps = installed.keeps",
]
EDITS = [
    "keeps = lambda e: e['x'] == {}",
    "@functools.cache\ndef wanted(): return {}\nkeeps = lambda e: e['x'] == wanted()",
    "class C:\n def w(self): return {}\nc = C(); keeps = lambda e: e['x'] == c.w()",
    "steps = [lambda: {}]; keeps = lambda e: e['x'] == steps[0]()",
]


@pytest.mark.parametrize("script", SETTINGS + EDITS)
def test_a_stored_filter_notices_settings_and_under_a_version_edits(tmp_path, monkeypatch, script):
    installed = types.ModuleType("installed")
    installed.__file__ = pytest.__file__
    exec("def keeps(e): return e['x'] == WANTED", vars(installed))
    monkeypatch.setitem(sys.modules, "installed", installed)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setenv("WANTED", "")
    source = hodcart.tensor_dataset({"x": torch.arange(20_000)})
    results = []
    for wanted in [777, 778, 778]:
        # Under pytest, as under a profiler, the module __main__ is a library's.
        scope = {"__name__": "__main__", "installed": installed, "own": types.ModuleType("own")}
        exec("import functools, os, sys, types\n" + script.format(wanted), scope)
        version = "1" if script in EDITS else None
        kept = hodcart.filter(source, scope["keeps"], cache=tmp_path, version=version)
        assert [example["x"] for example in kept] == [wanted]
        results.append(set(tmp_path.iterdir()))
    assert results[1] == results[2]


def test_passes_that_share_a_folder_keep_each_others_results(tmp_path):
    source = hodcart.tensor_dataset({"x": torch.arange(100)})
    for rest in [0, 1]:
        hodcart.filter(source, lambda e, rest=rest: e["x"] % 2 == rest, cache=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
