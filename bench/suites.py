"""What is measured, against whom, and the targets."""

import sys
from collections.abc import Callable, Iterator

import inputs
from harness import BUILD, NUMPY, PYTORCH, ROOT, Arena, Contender, busy_machine, named
from results import Row, Target

KIB, MIB = 1 << 10, 1 << 20
QUEUES = ["Asio", "oneTBB", "Taskflow", "c10"]
POOL_PEERS = [*QUEUES, "task_group"]
WAYS = ["pointer", "copy", "serialize", "jit::pickle_save"]
SCRATCH = BUILD / "bench/scratch.pt"


def size_text(size: int) -> str:
    return (
        f"{size // MIB} MiB"
        if size >= MIB
        else f"{size // KIB} KiB"
        if size >= KIB
        else f"{size} B"
    )


def pool(arena: Arena) -> Iterator[Row]:
    pools = named("hodcart", *POOL_PEERS)
    level = Target(0.95, POOL_PEERS)

    contest = arena.contest("plain_jobs", pools, 15, workers=2, jobs=500_000, steps=0)
    yield contest.row("empty jobs", "rate", "jobs/s", Target(1.8, POOL_PEERS))
    contest = arena.contest("jobs_with_callbacks", pools, 15, workers=2, jobs=500_000, tensors=0)
    yield contest.row("jobs with a callback", "rate", "jobs/s")
    contest = arena.contest("jobs_with_callbacks", pools, 21, workers=2, jobs=500_000, tensors=64)
    yield contest.row(
        "jobs with a tensor and a callback", "rate", "jobs/s", Target(1.8, POOL_PEERS)
    )
    yield contest.row("allocations by `new` for each such job", "allocations", "calls", Target(0))
    slow = [Contender(name, every=5) for name in QUEUES if name != "oneTBB"]
    fast = named("hodcart", "hodcart, 64 B captured", "two bare threads", "oneTBB")
    contest = arena.contest("round_trips", fast + slow, 51, workers=2)
    yield contest.row("hot round trip", "microseconds", "µs", Target(2, QUEUES))

    for length, steps in [("1 µs", 10**3), ("10 µs", 10**4), ("100 µs", 10**5), ("1 ms", 10**6)]:
        contest = arena.contest(
            "plain_jobs", pools, 9, workers=2, jobs=2 * 10**8 // steps, steps=steps
        )
        yield contest.row(f"jobs of {length}", "rate", "jobs/s", level)
    contest = arena.contest("plain_jobs", pools, 9, workers=2, jobs=50_000, steps=1000, uneven=True)
    yield contest.row("jobs of 1 µs, and 1 in 250 of 1 ms", "rate", "jobs/s", level)
    for workers in [16, 64]:
        contest = arena.contest("plain_jobs", pools, 9, workers=workers, jobs=40_000, steps=5000)
        yield contest.row(f"jobs of 5 µs on {workers} workers", "rate", "jobs/s", level)
    arena.restart()
    queues = named("hodcart", *QUEUES)
    contest = arena.contest("many_submitters", queues, 15, workers=2, jobs=200_000, steps=1000)
    yield contest.row("jobs of 1 µs from 4 threads", "rate", "jobs/s", Target(0.95, QUEUES))

    with busy_machine():
        pair = named("hodcart", "Asio")  # Asio never spins, which suits a busy machine.
        contest = arena.contest("jobs_with_callbacks", pair, 7, workers=2, jobs=200_000, tensors=64)
        yield contest.row("a tensor and a callback, on a busy machine", "rate", "jobs/s")
        contest = arena.contest("round_trips", pair, 3, workers=2)
        yield contest.row("round trip on a busy machine", "microseconds", "µs")

    contest = arena.contest("trickle", queues, 3, workers=2, per_millisecond=1)
    yield contest.row("a trickle of 1,000 jobs a second", "percent", "% of a core", Target(10))
    contest = arena.contest("trickle", queues, 3, workers=2, per_millisecond=0)
    yield contest.row("an idle pool", "percent", "% of a core", Target(1))

    contest = arena.contest(
        "jobs_with_callbacks",
        named("hodcart", "traced"),
        5,
        workers=2,
        jobs=500_000,
        tensors=64,
        path=SCRATCH,
    )
    SCRATCH.unlink()
    yield contest.row("those small jobs with tracing on", "rate", "jobs/s")

    compiler = (sys.executable, "-B", str(ROOT / "bench/peer_compiler.py"))
    contest = arena.contest(
        "compile_file", [Contender("hodcart", compiler), Contender("Tensor.h", compiler)], 5
    )
    yield contest.row(
        "compiling a file that adds one job", "seconds", "s", Target(1 / 2, ["Tensor.h"])
    )


def composing(arena: Arena) -> Iterator[Row]:
    pair, level = named("hodcart", "oneTBB"), Target(0.9, ["oneTBB"])
    loops: dict[str, dict[str, int]] = {
        "a million elements of 2 ns": {"size": 10**6, "steps": 2, "repeats": 30},
        "2,000 elements of 1 µs": {"size": 2000, "steps": 1000, "repeats": 50},
        "the same, skewed": {"size": 2000, "steps": 1000, "repeats": 50, "skewed": True},
        "10,000 of 10 µs, skewed": {"size": 10**4, "steps": 10**4, "repeats": 2, "skewed": True},
    }
    for work, arguments in loops.items():
        contest = arena.contest("loops", pair, 11, **arguments)
        yield contest.row(f"`parallel_for`: {work}", "milliseconds", "ms", level)
    for leaves, steps, depth in [("empty leaves", 0, 18), ("leaves of 1 µs", 1000, 16)]:
        contest = arena.contest("fork_and_join", pair, 11, depth=depth, steps=steps)
        yield contest.row(f"fork and join, {leaves}", "rate", "leaves/s", Target(0.5, ["oneTBB"]))

    rivals = ["oneTBB", "a deque and a mutex"]
    queues = named("hodcart", *rivals)
    for ends, pairs in [("one to one", 1), ("four to four", 4)]:
        contest = arena.contest("channels", queues, 11, pairs=pairs, tensors=400_000, capacity=1024)
        yield contest.row(f"a channel, {ends}", "rate", "tensors/s", Target(2, rivals))
    contest = arena.contest("idle_receiver", queues, 3, capacity=8)
    yield contest.row("an idle receiver", "percent", "% of a core", Target(0.1))

    contest = arena.contest("batch_behind_jobs", named("hodcart", "its own work"), 3)
    yield contest.row(
        "a batch behind 100 background jobs", "milliseconds", "ms", Target(0.95, ["its own work"])
    )
    contest = arena.contest(
        "product_beside_trickle", named("hodcart", "Asio", "alone"), 7, workers=1
    )
    yield contest.row("a matrix product beside a trickle of jobs", "milliseconds", "ms")


def handoff(arena: Arena) -> Iterator[Row]:
    sharing = [
        Contender(f"share {size_text(size)}", arguments={"bytes": size}) for size in [64 * MIB, KIB]
    ]
    contest = arena.contest("pack_tensor", sharing, 9, repeats=1_000_000)
    yield contest.row(
        "pack and unpack by pointer",
        "microseconds",
        "µs",
        Target(1 / 1.2, ["share 1 KiB"], "share 64 MiB"),
    )
    for size, repeats in [(64 * MIB, 5), (MIB, 1000), (KIB, 100_000)]:
        contest = arena.contest(
            "pack_tensor", named("hodcart", "clone()"), 9, bytes=size, repeats=repeats
        )
        yield contest.row(
            f"pack and unpack a copy of {size_text(size)}",
            "microseconds",
            "µs",
            Target(1 / 1.2, ["clone()"]),
        )

    contest = arena.contest(
        "checkpoint_stall", named("hodcart", "clone()"), 7, tensors=100, bytes=2 * MIB, path=SCRATCH
    )
    SCRATCH.unlink()
    yield contest.row(
        "stall of a background checkpoint of 200 MiB",
        "milliseconds",
        "ms",
        Target(1 / 1.2, ["clone()"]),
    )

    readers = {"Hash": 2, "Hash, 1 thread": 1, "shared_mutex": 2}
    tables = [Contender(name, arguments={"threads": n}) for name, n in readers.items()]
    contest = arena.contest("look_up", tables, 21, reads_per_write=0)
    yield contest.row(
        "look-ups in a million entries from 2 threads",
        "rate",
        "look-ups/s",
        Target(1.7, ["Hash, 1 thread"], "Hash"),
        Target(1, ["shared_mutex"], "Hash"),
    )
    contest = arena.contest("look_up", tables, 3, reads_per_write=10)
    yield contest.row("the same, with a write after every ten", "rate", "look-ups/s")


def processes(arena: Arena) -> Iterator[Row]:
    python = (sys.executable, "-B", str(ROOT / "bench/peer_queue.py"))
    queues = [
        Contender("Queue", python, {"strategy": "file_descriptor"}, every=2),
        Contender("Queue, file_system", python, {"strategy": "file_system"}, every=2),
    ]
    rivals = [queue.name for queue in queues]

    huge = Contender("hodcart, 1 GiB", arguments={"bytes": 1024 * MIB})
    contest = arena.contest(
        "shared_round_trip", [*named("hodcart"), huge, *queues], 21, bytes=4 * KIB
    )
    yield contest.row(
        "hot round trip of a shared tensor of 4 KiB",
        "median",
        "µs",
        Target(100, rivals),
        Target(100, rivals, huge.name),
        Target(1 / 1.2, ["hodcart"], huge.name),
    )

    ours = Contender("hodcart", arguments={"tensors": 50_000})
    contest = arena.contest("private_stream", [ours, *queues], 9, bytes=4 * KIB, tensors=500)
    yield contest.row("private tensors of 4 KiB, one way", "rate", "tensors/s", Target(100, rivals))
    contenders = [*named("hodcart", "memcpy"), *queues]
    contest = arena.contest("private_stream", contenders, 7, bytes=64 * MIB, tensors=8)
    yield contest.row(
        "private tensors of 64 MiB, one way", "rate", "tensors/s", Target(1 / 1.5, ["memcpy"])
    )

    contest = arena.contest("idle_inbox", named("hodcart"), 3)
    yield contest.row("an idle inbox", "percent", "% of a core", Target(0.1))


def study(arena: Arena) -> Iterator[Row]:
    cases: dict[str, dict[str, int]] = {}
    for size in [64, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB, 256 * MIB]:
        cases[f"1 tensor of {size_text(size)}"] = {"bytes": size}
    for count in [10, 100, 1000]:
        cases[f"{count} tensors of 1 KiB"] = {"bytes": KIB, "tensors": count}
    for workers in [1, 4, 8]:
        cases[f"256 KiB, {workers} worker{'s' * (workers > 1)}"] = {
            "bytes": 256 * KIB,
            "workers": workers,
        }
    cases["a Hash of a million strings"] = {"hash": True}

    for case, arguments in cases.items():
        is_slow = "hash" in arguments or arguments["bytes"] >= 64 * MIB
        rounds = 3 if is_slow else 11
        contest = arena.contest(
            "hand_over", named(*WAYS), rounds, **{"workers": 2, "tensors": 1} | arguments
        )
        yield contest.row(f"Round trip, median: {case}", "median", "µs")
        yield contest.row(f"Round trip, 99th percentile: {case}", "p99", "µs")
        yield contest.row(f"Throughput: {case}", "rate", "jobs/s")
        yield contest.row(f"Peak extra memory: {case}", "peak", "MiB")

    arena.restart()
    ways = named("pointer", "shared memory", "copy", "bytes through a pipe")
    for case, arguments in cases.items():
        if "tensor" in case:
            rounds = 3 if arguments["bytes"] >= 64 * MIB else 7
            contest = arena.contest("hand_across", ways, rounds, **{"tensors": 1} | arguments)
            yield contest.row(f"To another process and back, median: {case}", "median", "µs")


def loader(arena: Arena) -> Iterator[Row]:
    data = inputs.debian_data("fashion-mnist")
    ours = named("hodcart")
    plain, idiomatic, raw = "hodcart, zeroed, no hint", "idiomatic libtorch", "libtorch, raw loop"
    contest = arena.contest("fashion_epochs", named("hodcart", plain, idiomatic, raw), 9, data=data)
    contest.require_agreement("mean_label", 0.001)
    contest.require_agreement("mean_value", 0.15)
    yield contest.row(
        "Fashion-MNIST",
        "rate",
        "examples/s",
        Target(1.5, [raw]),
        Target(15, [idiomatic], plain),
    )

    tables = [*named("hodcart", "through concat", "through mix"), Contender("np.take", NUMPY)]
    contest = arena.contest("table_rows", tables, 9)
    contest.require_agreement("mean_value", 0.1)
    yield contest.row(
        "a shuffled table",
        "rate",
        "rows/s",
        Target(1.5, ["np.take"]),
        Target(0.5, ["hodcart"], "through concat"),
        Target(0.5, ["hodcart"], "through mix"),
    )

    contest = arena.contest("memory_growth", ours, 3, data=data)
    yield contest.row("growth over 100 epochs", "growth", "MiB", Target(1))
    contest = arena.contest("huge_start", ours, 7)
    yield contest.row(
        "first batch of ten billion shuffled examples", "milliseconds", "ms", Target(10)
    )
    contest = arena.contest("slow_trainer", ours, 3, data=data, step_microseconds=2000)
    yield contest.row("wait of a trainer whose step takes 2 ms", "percent", "%", Target(1))

    counts = {f"{n} worker{'s' * (n > 1)}": n for n in [32, 8, 1]}
    contest = arena.contest(
        "remote_reads", [Contender(name, arguments={"workers": n}) for name, n in counts.items()], 3
    )
    yield contest.row(
        "a fill that sleeps 2 ms",
        "rate",
        "examples/s",
        Target(0.9 * 32, ["1 worker"], "32 workers"),
    )


def tokens(arena: Arena) -> Iterator[Row]:
    data, ours = inputs.megatron_files(10**8), named("hodcart")
    contenders = [*named("hodcart", "a bare loop"), Contender("NumPy", NUMPY)]
    contest = arena.contest("packed_rows", contenders, 9, data=data)
    contest.require_agreement("mean_token", 1500)
    yield contest.row(
        "packed rows of tokens",
        "rate",
        "tokens/s",
        Target(3, ["NumPy"]),
        Target(0.5, ["a bare loop"]),
    )

    contest = arena.contest("whole_packing", ours, 7, data=data)
    yield contest.row("`Packing::whole`: padding", "padding", "%", Target(0.1))
    yield contest.row("its indexing", "rate", "documents/s", Target(2e6))
    yield contest.row("its peak memory for each document", "bytes", "B", Target(32))
    contest = arena.contest("budgeted_batches", ours, 1, data=data, budget=8192)
    yield contest.row("`max_tokens` of 8,192: padding", "padding", "%", Target(3))
    yield contest.row("the part of that budget that holds no token", "unused", "%", Target(15))

    arena.restart()
    contest = arena.contest("huge_mix", ours, 1, data=inputs.megatron_files(10**10, is_sparse=True))
    yield contest.row("first batch of a mix of huge files", "milliseconds", "ms", Target(1000))
    yield contest.row("its memory, besides mapped pages", "memory", "MiB", Target(95))


def tables(arena: Arena) -> Iterator[Row]:
    rows = 10**6
    pair = [Contender("hodcart"), Contender("pyarrow", NUMPY)]
    data = inputs.parquet_table(rows, 65_536)
    contest = arena.contest("parquet_rows", pair, 15, data=data, rows=rows)
    contest.require_agreement("mean_value", 0.1)
    yield contest.row("shuffled rows from Parquet", "rate", "rows/s", Target(2, ["pyarrow"]))

    rows = 330 * 32_768
    data = inputs.parquet_table(rows, 32_768)
    contest = arena.contest("small_cache", named("hodcart"), 3, data=data, rows=rows)
    yield contest.row("the same from ten times the cache", "rate", "rows/s")
    yield contest.row("its peak memory", "peak", "% of the cache", Target(120))
    yield contest.row("what it reads", "read", "% of the file", Target(110))


def recipes(arena: Arena) -> Iterator[Row]:
    photos = inputs.photo_crops(2000, 500, 375)
    stored = {"Parquet": inputs.photo_parquet(photos), "`.tar.gz`": inputs.photo_shards(photos)}
    sources = [
        Contender(name, arguments={"data": data, "contender": "hodcart"})
        for name, data in stored.items()
    ]
    contest = arena.contest(
        "photo_epoch",
        [Contender("a folder", arguments={"contender": "hodcart"}), *sources],
        7,
        data=photos,
    )
    contest.require_agreement("mean_label", 0.001)
    level = [Target(0.8, ["a folder"], name) for name in stored]
    yield contest.row("those photos from other files", "rate", "examples/s", *level)
    yield contest.row("the first epoch from those", "first_rate", "examples/s", *level)

    peers = [Contender(name, PYTORCH, every=3) for name in ["DataLoader", "DataLoader, Pillow"]]
    contest = arena.contest(
        "classification_epoch", named("hodcart", "hodcart, plain") + peers, 7, data=photos
    )
    contest.require_agreement("mean_label", 0.2)
    contest.require_agreement("mean_value", 0.3)
    yield contest.row(
        "the classification recipe",
        "rate",
        "examples/s",
        Target(3.3, [peer.name for peer in peers]),
    )

    fewer = inputs.photo_crops(600, 500, 375)
    contest = arena.contest(
        "segmentation_epoch",
        named("hodcart") + peers[:1],
        7,
        data=fewer,
        masks=inputs.photo_masks(fewer),
    )
    contest.require_agreement("mean_label", 0.5)
    contest.require_agreement("mean_value", 0.15)
    yield contest.row("the segmentation recipe", "rate", "examples/s", Target(5, ["DataLoader"]))


def images(arena: Arena) -> Iterator[Row]:
    idiomatic = "idiomatic libtorch"
    contenders = named("hodcart", "hodcart, cached", idiomatic)
    contenders += [
        Contender("DataLoader", PYTORCH, every=4),
        Contender("DALI", inputs.dali(), every=2),
    ]
    contest = arena.contest("photo_epoch", contenders, 9, data=inputs.photo_crops(2000, 500, 375))
    contest.require_agreement("mean_label", 0.1)
    contest.require_agreement("mean_value", 0.1)
    yield contest.row(
        "photos of 500×375",
        "rate",
        "examples/s",
        Target(2.7, [idiomatic]),
        Target(3, ["DALI"]),
        Target(1, ["DataLoader"]),
        Target(8, [idiomatic], "hodcart, cached"),
    )
    yield contest.row("the first epoch of those", "first_rate", "examples/s")
    yield contest.row("peak memory", "peak", "MiB", Target(1, [idiomatic]))

    arena.restart()
    yield from recipes(arena)

    large = inputs.photo_crops(200, 2000, 1500)
    contest = arena.contest(
        "photo_epoch", named("hodcart, scaled", "hodcart", idiomatic), 3, data=large
    )
    yield contest.row("photos of 2000×1500", "rate", "examples/s")
    contest = arena.contest("scaled_error", named("hodcart"), 1, data=large)
    yield contest.row("largest error of `scaled_decode` on those", "largest", "levels")
    yield contest.row("mean error of `scaled_decode` on those", "mean", "levels")

    folders = [
        Contender(f"{n:,} files", arguments={"files": n, "data": inputs.empty_files(n)})
        for n in [200_000, 20_000]
    ]
    contest = arena.contest("open_folder", folders, 7)
    yield contest.row(
        "opening a folder", "milliseconds", "ms", Target(1 / 13, ["20,000 files"], "200,000 files")
    )


def files(arena: Arena) -> Iterator[Row]:
    peers = [
        Contender("torch::save", every=3),
        Contender("pickle_save"),
        Contender("torch.save", PYTORCH, every=3),
        Contender("safetensors", PYTORCH, every=3),
    ]
    contenders = named("hodcart", "hodcart, 1 thread", "hodcart, mapped", "plain I/O") + peers
    near_plain = Target(1 / 1.15, ["plain I/O"])

    contest = arena.contest(
        "save_and_load", contenders, 5, tensors=256, bytes=4 * MIB, path=SCRATCH
    )
    for measurement in ["save", "save_memory", "load_memory"]:
        for same_as_hodcart in ["hodcart, 1 thread", "hodcart, mapped"]:
            del contest.samples[measurement][same_as_hodcart]
    yield contest.row("save 1 GiB", "save", "ms", near_plain)
    yield contest.row(
        "load 1 GiB", "load", "ms", near_plain, Target(20, ["hodcart"], "hodcart, mapped")
    )
    yield contest.row("extra memory to save it", "save_memory", "MiB", Target(32))
    yield contest.row("extra memory to load it", "load_memory", "MiB", Target(32))

    arena.restart()
    tenfold = Contender("hodcart, 200,000", arguments={"tensors": 200_000})
    contest = arena.contest(
        "save_and_load",
        [*named("hodcart", "plain I/O"), tenfold, *peers],
        7,
        tensors=20_000,
        bytes=64,
        path=SCRATCH,
    )
    targets = Target(3, [peer.name for peer in peers]), Target(1 / 13, ["hodcart"], tenfold.name)
    yield contest.row("save 20,000 tensors of 64 B", "save", "ms", *targets)
    yield contest.row("load 20,000 tensors of 64 B", "load", "ms", *targets)

    yield from model_folders(arena)


def model_folders(arena: Arena) -> Iterator[Row]:
    layouts = [
        Contender("8 shards", arguments={"shards": 8}),
        Contender("one file", arguments={"shards": 1}),
    ]
    level = Target(0.95, ["one file"], "8 shards")
    for kind, extension in [("safetensors", ".safetensors"), ("pickled", ".bin")]:
        arena.restart()
        contest = arena.contest(
            "load_weights",
            layouts,
            9,
            tensors=256,
            bytes=4 * MIB,
            extension=extension,
            path=BUILD / "bench/model",
        )
        yield contest.row(f"`load` a model of 1 GiB, {kind}", "load", "ms", level)
        yield contest.row(f"`load_params` of it, {kind}", "load_params", "ms", level)
        yield contest.row(f"its memory beyond the module, {kind}", "memory", "MiB")


SUITES: dict[str, Callable[[Arena], Iterator[Row]]] = {
    suite.__name__: suite
    for suite in [pool, composing, handoff, processes, study, loader, tokens, tables, images, files]
}
