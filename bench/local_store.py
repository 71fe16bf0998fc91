"""SeaweedFS on loopback, as a real S3 server for the tests and the benchmark."""

import http.client
import json
import random
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummysecret"}
LOOPBACK = "127.0.0.1"


@dataclass
class LocalStore:
    """Anybody may read the bucket "public". All others need `KEYS`."""

    port: int
    filer_port: int

    def put(self, key: str, data: bytes) -> None:
        """The key begins with its bucket."""
        connection = http.client.HTTPConnection(LOOPBACK, self.filer_port, timeout=60)
        # It would compress any other type, and inflate a whole chunk for each range.
        connection.request(
            "PUT", quote(f"/buckets/{key}"), data, {"Content-Type": "application/zstd"}
        )
        status = connection.getresponse().status
        connection.close()
        if status >= 300:
            raise OSError(f"the store answers {status} to {key}")

    def put_folder(self, key: str, folder: Path) -> None:
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder)}", path.read_bytes())


def environment_for(port: int) -> dict[str, str]:
    """With these, a client asks no other address, and reads no file of its user's."""
    nowhere = dict.fromkeys(
        ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "HF_TOKEN_PATH"], "/dev/null"
    )
    here = dict.fromkeys(["AWS_ENDPOINT_URL", "HF_ENDPOINT"], f"http://{LOOPBACK}:{port}")
    others = {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "*"}
    return KEYS | nowhere | here | others


def free_ports() -> list[int]:
    """The server also listens on each plus 10,000."""
    while True:
        first = random.SystemRandom().randrange(12_000, 21_000)
        ports = list(range(first, first + 4))
        try:
            with ExitStack() as held:
                for port in ports + [port + 10_000 for port in ports]:
                    held.enter_context(socket.create_server((LOOPBACK, port)))
            return ports
        except OSError:
            continue


@contextmanager
def local_store(folder: Path) -> Iterator[LocalStore]:
    master, volume, filer, s3 = free_ports()
    keys = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identities = [
        {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]},
        {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    flags = {
        "dir": ".",
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.port": master,
        "master.volumeSizeLimitMB": 512,
        "volume.port": volume,
        "volume.max": 64,
        "volume.preStopSeconds": 0,
        "filer.port": filer,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.port": s3,
        "s3.port.iceberg": 0,
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
    }
    words = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(words, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            store = LocalStore(s3, filer)
            deadline = time.monotonic() + 120
            while True:
                try:
                    store.put("public/ready", b"yes")
                    socket.create_connection((LOOPBACK, s3)).close()
                    break
                except OSError:
                    if time.monotonic() > deadline or server.poll() is not None:
                        raise
                    time.sleep(0.1)
            yield store
        finally:
            server.kill()
