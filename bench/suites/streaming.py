"""The loader, over a store that is far away."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import BUILD, Arena, Contender
from local_store import environment_for, local_store
from results import Row, Target

COLD, WARM, LOCAL = "hodcart", "from its cache", "from a disk"


def token_rows() -> Path:
    """160 MB: 8 files of 10,000 rows of 512 tokens, in groups of 1,000."""

    def write(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        draw = np.random.default_rng(0)
        for number in range(8):
            tokens = draw.integers(0, 50_000, 10_000 * 512, np.int32)
            table = pa.table({"tokens": pa.FixedSizeListArray.from_arrays(tokens, 512)})
            pq.write_table(
                table, folder / f"{number}.parquet", row_group_size=1000, use_dictionary=False
            )

    return inputs.made("token-rows", write)


def remote(arena: Arena) -> Iterator[Row]:
    command = inputs.peer_in("streaming", "peer_streaming.py")
    photos = inputs.photo_crops(6000, 500, 375)
    folders = {
        "rows": token_rows(),
        "photos": inputs.photo_shards(photos, "tar").parent,
        "chunks": inputs.made(
            "photo-chunks", lambda path: subprocess.run([*command, photos, path], check=True)
        ),
    }
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, local_store(Path(scratch)) as store:
        for name, folder in folders.items():
            store.put_folder(f"bucket/{name}", folder)
        port = int(arena.ask(Contender("proxy"), {"trial": "far_away", "port": store.port})["port"])
        with patch.dict(os.environ, environment_for(port)):
            index = {
                "trial": "index_shards",
                "cache": f"{scratch}/first",
                "index": f"{scratch}/index",
            }
            arena.ask(Contender("indexing"), index | {"data": "s3://bucket/photos"})
            store.put("bucket/photos.index", Path(index["index"]).read_bytes())

            for name, work, peer, theirs, bounds in [
                ("shuffled Parquet", "rows", "datasets", "rows", (0.6, 20)),
                ("JPEG shards", "photos", "litdata", "chunks", (0.8, 2)),
            ]:
                own = {"data": f"s3://bucket/{work}", "index": "s3://bucket/photos.index"}
                contenders = [
                    Contender(COLD, arguments=own | {"cache": f"{scratch}/cold"}),
                    Contender(WARM, arguments=own | {"cache": f"{scratch}/warm"}),
                    Contender(
                        LOCAL,
                        arguments={"data": folders[work], "index": "", "cache": f"{scratch}/local"},
                    ),
                    Contender(
                        peer,
                        command,
                        {"data": f"s3://bucket/{theirs}", "cache": f"{scratch}/peer"},
                        2,
                    ),
                ]
                arena.ask(contenders[1], {"trial": "remote_epoch", "work": work})
                contest = arena.contest("remote_epoch", contenders, 7, work=work)
                contest.require_agreement("rows", 0)
                targets = (
                    Target(bounds[0], [LOCAL]),
                    Target(bounds[1], [peer]),
                    Target(0.95, [LOCAL], WARM),
                )
                yield contest.row(name, "rate", "examples/s", *targets)
                yield contest.row(
                    f"the first batch of {name}", "first", "ms", *[Target(500)] * (work == "rows")
                )
        arena.restart()
