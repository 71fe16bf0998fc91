"""Signals, the collector, forks, exits and imports, each in a process of its own."""

import shutil
import textwrap
from pathlib import Path

import pytest
from programs import run_script

import hodcart


def test_ctrl_c_ends_every_wait(tmp_path):
    code = """
        import socket
        silent = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.parquet"
        never = threading.Event()
        stuck = hodcart.make_dataset(8, [("x", torch.int64, [-1], "padded")], lambda i: never.wait())
        numbers = hodcart.tensor_dataset({"x": torch.arange(8)})
        names = hodcart.make_dataset(8, ["path"], lambda index: url)
        inbox = hodcart.Inbox(f"interrupted-{os.getpid()}")
        full = hodcart.Outbox(f"interrupted-{os.getpid()}", capacity=1)
        def leave_a_loop():
            slow = hodcart.make_dataset(8, ["x"], lambda index: index > 0 and never.wait())
            for batch in hodcart.Loader(slow):
                time.sleep(0.05)
                break
            time.sleep(0)

        waits = {
            "leaving": leave_a_loop,
            "loop": lambda: list(hodcart.Loader(stuck)),
            "no workers": lambda: list(hodcart.Loader(stuck, workers=0, on_error="skip")),
            "batch": lambda: hodcart.Loader(stuck).batch(0, 0),
            "max_tokens": lambda: hodcart.Loader(stuck, max_tokens=4),
            "filter": lambda: hodcart.filter(numbers, lambda example: never.wait()),
            "cached": lambda: hodcart.cached(stuck, "cache"),
            "table": lambda: hodcart.table_files(url),
            "load": lambda: hodcart.load(url),
            "stalled loop": lambda: list(hodcart.Loader(hodcart.with_files(names, "path", "bytes"))),
            "receive": inbox.receive,
            "connect": lambda: hodcart.Outbox("nobody"),
            "send": lambda: [full.send(i) for i in range(3)],
        }
        for name, wait in waits.items():
            print(name, flush=True)
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                wait()
                sys.exit(f"{name} did not wait")
            except KeyboardInterrupt:
                pass
        sys.exit(42)
    """
    assert run_script(tmp_path, code, status=42, timeout=30).stderr == ""


def test_a_signals_handler_may_save_inside_a_wait(tmp_path):
    code = """
        run = hodcart.Checkpoints("run")
        signal.signal(signal.SIGALRM, lambda *_: run.save(2, "preempted"))
        run.save(1, torch.ones(10**8))
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        run.wait()
        time.sleep(0.01)
        assert run.latest().state == "preempted"
    """
    run_script(tmp_path, code, timeout=60)


def test_a_loader_is_collected_in_mid_epoch_on_any_thread(tmp_path):
    code = """
        import weakref

        class Model:
            def __init__(self):
                source = hodcart.tensor_dataset({"x": torch.arange(1000.0)})
                mapped = hodcart.with_fields(source, "y", self.read)
                self.loader = hodcart.Loader(mapped, batch_size=2, workers=3, transform=self.change)
                self.batches = iter(self.loader)

            def read(self, example):
                if collects_on_workers:
                    gc.collect(0)
                return torch.ones(3)

            def change(self, batch):
                batch["z"] = batch["y"].clone()
                batch["z"].untyped_storage().mark = self.loader.batch_size

        def threads():
            return len(os.listdir("/proc/self/task"))

        gc.disable()
        gc.freeze()
        before = threads()
        for turn in range(60):
            collects_on_workers = False
            model = Model()
            next(model.batches)
            gone = weakref.ref(model)
            del model
            collects_on_workers = turn % 2 == 0
            time.sleep(turn % 3 / 1000)
            while gone():
                gc.collect(2)
                time.sleep(0.001)
        while threads() > before + 2:
            gc.collect()
            time.sleep(0.01)
    """
    assert run_script(tmp_path, code).stderr == ""


@pytest.mark.parametrize("pause", [0, 1.3])
def test_python_exits_and_forks_with_loaders_alive(tmp_path, pause):
    code = f"""
        def read(index):
            time.sleep({pause} * (index > 20))
            return torch.full([100], index)

        def loader():
            dataset = hodcart.make_dataset(10**6, ["x"], read)
            return hodcart.Loader(dataset, batch_size=4, prefetch=50, transform=lambda b: {{"y": b["x"] + 1}})

        def for_ever(batches):
            for batch in batches:
                pass

        batches = iter(loader())
        next(batches)
        for _ in range(5):
            if (child := os.fork()) == 0:
                try:
                    for_ever(batches)
                    sys.exit("an inherited loader went on")
                except hodcart.Error as error:
                    assert "fork" in str(error)
                assert hodcart.Loader([1, 2], workers=1).batch(0, 1)["data"] == 2
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
        native = hodcart.Loader(hodcart.tensor_dataset({{"x": torch.zeros(10**7)}}))
        inbox = hodcart.Inbox(f"exiting-{{os.getpid()}}")
        for endless in [loader(), native, inbox]:
            threading.Thread(target=for_ever, args=[endless], daemon=True).start()
        run = hodcart.Checkpoints("run")
        run.save(1, torch.ones(10**7))
        print("the end", end="")
        sys.exit(3)
    """
    done = run_script(
        tmp_path,
        code,
        status=3,
        prelude="import warnings; warnings.simplefilter('ignore')\nimport os, sys, threading, time, torch, hodcart\n",
    )
    assert done.stdout == "the end" and done.stderr == ""
    assert hodcart.Checkpoints(tmp_path / "run").latest().step == 1


def test_python_exits_with_its_status_while_a_worker_is_inside_torch(tmp_path):
    code = """
        def read(index):
            while index > 0:
                torch.ones(300, 300).exp()
            return 0

        batches = iter(hodcart.Loader(hodcart.make_dataset(9, ["x"], read), workers=2))
        next(batches)
        sys.exit(3)
    """
    assert run_script(tmp_path, code, status=3).stderr == ""


@pytest.mark.parametrize("order", [1, -1])
def test_it_imports_beside_other_copies_of_its_libraries(tmp_path, order):
    modules = ["hodcart", "pyarrow.parquet", "PIL.Image", "torchvision.io", "soundfile"][::order]
    code = f"""
        import {", ".join(modules)}
        PIL.Image.new("RGB", (8, 8), (200, 0, 0)).save("a.jpg")
        pyarrow.parquet.write_table(pyarrow.table({{"x": [open("a.jpg", "rb").read()]}}), "a.parquet")
        ours = hodcart.decoded_images(hodcart.table_files("a.parquet"), "x", size=8, dtype="uint8")
        assert ours[0]["image"].equal(torchvision.io.decode_image("a.jpg"))
        assert pyarrow.parquet.read_table("a.parquet").num_rows == 1
    """
    run_script(tmp_path, code, prelude="")


def test_beside_another_torch_the_import_says_how_to_rebuild(tmp_path):
    copy = shutil.copytree(
        Path(hodcart.__file__).parent, tmp_path / "hodcart", ignore=shutil.ignore_patterns("*.so")
    )
    assert "does not load" in run_script(tmp_path, "", status=1).stderr
    (copy / "_built.py").write_text('PARQUET, TORCH, VERSION = "", "2.1", "0"')
    message = run_script(tmp_path, "", status=1).stderr.splitlines()[-1]
    assert (
        message.startswith("ImportError: hodcart was built for torch 2.1,")
        and "pip install" in message
    )


def test_ctrl_c_arrives_when_two_loops_end_together(tmp_path):
    code = """
        busy, has_arrived = threading.Semaphore(0), threading.Event()

        def read(index):
            if index > 0:
                busy.release()
                has_arrived.wait(20)
            return index

        loaders = [hodcart.Loader(hodcart.make_dataset(9, ["x"], read), workers=1) for _ in "ab"]
        try:
            for _ in zip(*loaders):
                busy.acquire(), busy.acquire()
                threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
                threading.Timer(1.0, has_arrived.set).start()
                break
            time.sleep(5)
        except KeyboardInterrupt:
            print("arrived")
    """
    assert run_script(tmp_path, code).stdout == "arrived\n"


def test_an_empty_block_spills_and_a_forks_child_leaves_a_save_to_its_parent(tmp_path):
    code = """
        import io, tarfile

        for shard in range(6):
            with tarfile.open(f"{shard}.tar.gz", "w:gz") as tar:
                for number in range(0 if shard == 1 else 50):
                    header = tarfile.TarInfo(f"{number}.txt")
                    header.size = 20_000
                    tar.addfile(header, io.BytesIO(bytes(header.size)))
        os.environ.update(HODCART_MEMORY="1500000", HODCART_CACHE="cache")
        loader = hodcart.Loader(hodcart.tar_shards("*.tar.gz", ["txt"]), batch_size=16, workers=2)
        assert sum(batch.size() for batch in loader) == 250

        run = hodcart.Checkpoints("run")
        run.save(1, {"w": torch.zeros(5_000_000)})
        if os.fork() == 0:
            sys.exit()
        run.wait()
        os.wait()
    """
    assert "not saved" not in run_script(tmp_path, code).stderr


@pytest.mark.parametrize(
    "call",
    [
        "len(hodcart.filter(numbers, is_small))",
        "hodcart.column(hodcart.cached(marked, 'cache'), 'small').sum().item()",
        "sum(batch['small'].sum().item() for batch in hodcart.Loader(marked, workers=2))",
    ],
)
def test_workers_import_the_package_that_is_waiting_for_them(tmp_path, call):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text("LIMIT = 3\nfrom .data import COUNT\n")
    (tmp_path / "mine/data.py").write_text(
        textwrap.dedent(f"""
        import torch, hodcart

        def is_small(example):
            from mine import LIMIT
            return example["x"] < LIMIT

        numbers = hodcart.tensor_dataset({{"x": torch.arange(5000)}})
        marked = hodcart.with_fields(numbers, [("small", torch.bool)], is_small)
        COUNT = {call}
        """)
    )
    assert run_script(tmp_path, "import mine; print(mine.COUNT)", timeout=60).stdout == "3\n"
