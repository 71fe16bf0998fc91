"""Every source from a bucket, the web and the Hub, all on loopback."""

import fcntl
import io
import itertools
import json
import random
import shutil
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from local_store import KEYS, local_store
from programs import run_script
from servers import Answer, Hub, Server, forwarded, part_of
from stores import ODD, SOURCES, WEIGHT, Client, assert_same, at, in_bucket, write_data


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_data(root)
    return root


@pytest.fixture(scope="module")
def store(tmp_path_factory, data):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    with local_store(tmp_path_factory.mktemp("store")) as running:
        running.put_folder("bucket/data", data)
        yield running


@pytest.fixture
def serve():
    servers = []

    def start(respond, certificate=None):
        servers.append(Server(respond, certificate))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def proxy(serve, store):
    """Before the store. Its `change` may alter each answer."""
    server = serve(lambda request: server.change(request, forwarded(request, store.port)))
    server.change = lambda request, answer: answer
    return server


@pytest.fixture
def client(build, tmp_path, proxy):
    return Client(build, tmp_path, proxy.server_port)


@pytest.fixture(scope="module")
def local(build, tmp_path_factory, data, store):
    client = Client(build, tmp_path_factory.mktemp("local"), store.port)
    return dict(zip(SOURCES, client(*(at(data, each) for each in SOURCES.values())), strict=True))


def test_each_source_gives_what_it_does_from_a_disk(client, local, proxy):
    assert_same(client(*map(in_bucket, SOURCES)), local.values())
    assert client.log == ""
    assert any("continuation-token" in path for path, _, _ in proxy.log)
    proxy.log.clear()
    assert_same(client(*map(in_bucket, SOURCES)), local.values())
    assert all(
        "list-type" in path or headers["Range"] == "bytes=0-0" for path, headers, _ in proxy.log
    )


def test_a_position_passes_between_a_disk_and_a_bucket(client, data, local):
    for first, second in itertools.permutations([data, "s3://bucket/data"]):
        starts = client(*(at(first, each) | {"steps": 2} for each in SOURCES.values()))
        requests = zip(SOURCES.values(), starts, strict=True)
        rests = client(
            *(at(second, each) | {"position": start["position"]} for each, start in requests)
        )
        joined = [
            rest | {"batches": start["batches"] + rest["batches"]}
            for start, rest in zip(starts, rests, strict=True)
        ]
        assert_same(joined, local.values())


def test_certificates_are_checked(client, serve, store, local, tmp_path):
    pem = tmp_path / "own.pem"
    words = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own"
    words += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*words.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    secure = serve(lambda request: forwarded(request, store.port), pem)
    [refused] = client(in_bucket("parquet"), AWS_ENDPOINT_URL=secure.url)
    assert "certificate is not trusted" in refused["error"]
    replies = client(*map(in_bucket, SOURCES), AWS_ENDPOINT_URL=secure.url, AWS_CA_BUNDLE=str(pem))
    assert_same(replies, local.values())
    plain = serve(lambda request: Answer())
    moving = serve(lambda request: Answer(302, headers={"Location": plain.url + "/a"}), pem)
    [refused] = client({"load": moving.url + "/a.pt"}, CURL_CA_BUNDLE=str(pem))
    assert "without encryption" in refused["error"]
    assert plain.log == []


def test_checkpoints_and_the_command(client, build):
    root = "s3://bucket/data"
    plain, mapped, folder, params = client(
        {"load": f"{root}/weights.pt"},
        {"load": f"{root}/weights.pt", "mmap": True},
        {"load": f"{root}/model"},
        {"load_params": f"{root}/model/", "like": torch.zeros_like(WEIGHT)},
    )
    for weight in [
        plain["value"]["weight"],
        mapped["value"]["weight"],
        folder["value"]["weight"],
        params["value"],
    ]:
        assert torch.equal(weight, WEIGHT)

    if not (build / "bin/hodcart").exists():
        return  # The sanitizers' builds have no command.

    def command(*words):
        return subprocess.run(
            [build / "bin/hodcart", *words], env=client.variables, capture_output=True, text=True
        )

    assert "weight" in command("inspect", f"{root}/model").stdout
    assert "1600" in command("inspect", f"{root}/parquet/*.parquet").stdout.replace(",", "")
    assert command("diff", f"{root}/weights.pt", f"{root}/model").returncode == 0
    assert "only reads" in command("convert", f"{root}/weights.pt", f"{root}/out.pt").stderr


def test_an_epoch_is_exact_when_a_tenth_of_the_requests_fail(client, proxy, local):
    draw, faults = random.Random(0), []

    def change(request, answer):
        if draw.random() > 0.1:
            return answer
        faults.append(draw.choice(["cut", "stall", 429, 500, 503]))
        return (
            Answer(faults[-1])
            if faults[-1] in (429, 500, 503)
            else Answer(**vars(answer) | {"fault": faults[-1]})
        )

    proxy.change = change
    assert_same(client(*map(in_bucket, SOURCES), HODCART_STALL_SECONDS="0.5"), local.values())
    assert len(set(faults)) == 5
    assert "trying again" in client.log
    assert "skipped" not in client.log


def test_a_retry_starts_at_the_byte_reached(client, proxy, data):
    proxy.change = lambda request, answer: Answer(
        **vars(answer) | {"fault": "cut" * (len(answer.body) > 9000)}
    )
    [reply] = client({"load": "s3://bucket/data/weights.pt"})
    assert torch.equal(reply["value"]["weight"], WEIGHT)
    assert proxy.bytes_sent() < 2.1 * (data / "weights.pt").stat().st_size


@pytest.mark.parametrize(
    ("change", "part", "kind"),
    [
        (lambda answer: Answer(503), "answers 503, again and again for 0.5 s", "system"),
        (lambda answer: Answer(403), "access is denied (403", "system"),
        (lambda answer: Answer(404), "changed, replaced or removed", "changed"),
        (
            lambda answer: Answer(200, answer.body, {"ETag": answer.headers["etag"]}),
            "other bytes",
            "system",
        ),
        (lambda answer: Answer(206, answer.body + b"!", answer.headers), "more bytes", "system"),
        (
            lambda answer: Answer(206, answer.body, answer.headers | {"etag": '"new"'}),
            "changed",
            "changed",
        ),
    ],
)
def test_a_store_that_fails_never_costs_an_example(client, proxy, change, part, kind):
    process = client.start([in_bucket("parquet", pause=["opened"])], HODCART_RETRY_SECONDS="0.5")
    process.stdout.readline()
    proxy.change = lambda request, answer: change(answer)
    [reply] = client.finish(process)
    assert (part in reply["error"], reply["kind"]) == (True, kind), reply
    assert "s3://bucket/data/parquet/" in reply["error"]


def test_a_run_reads_one_version(client, store, data):
    request = {"source": "table", "paths": ["s3://bucket/changing.parquet"]}
    store.put("bucket/changing.parquet", (data / "parquet/0.parquet").read_bytes())
    process = client.start([request | {"pause": ["opened"]}, request])
    process.stdout.readline()
    store.put("bucket/changing.parquet", (data / "parquet/1.parquet").read_bytes())
    old, new = client.finish(process)
    assert old["kind"] == "changed"
    assert min(batch["id"].min() for batch in new["batches"]) == 400


def test_refusals_are_told_apart_at_once(client, proxy, store):
    def error_of(path, **variables):
        return client({"source": "table", "paths": [path]}, **variables)[0].get("error", "")

    rows = "s3://bucket/data/rows.csv"
    assert "(404)" in error_of("s3://bucket/data/absent.csv")
    assert "no file matches" in error_of("s3://bucket/data/*.absent")
    assert "no such bucket" in error_of("s3://absent/rows.csv")
    denied = error_of(rows, AWS_SECRET_ACCESS_KEY="mistyped", AWS_SESSION_TOKEN="private")
    assert "access is denied (403" in denied
    assert not any(secret in denied + client.log for secret in ("mistyped", "private"))
    assert "no keys were found" in error_of(rows, AWS_ACCESS_KEY_ID="")
    store.put("public/rows.csv", b"x,y\n1,2\n")
    assert error_of("s3://public/*.csv", AWS_ACCESS_KEY_ID="") == ""

    moved = Answer(301, headers={"x-amz-bucket-region": "eu-north-1"})
    proxy.change = lambda request, answer: (
        answer if "/eu-north-1/" in request.headers["Authorization"] else moved
    )
    assert "in the region eu-north-1" in error_of(rows)
    assert error_of(rows, AWS_REGION="") == ""
    assert "trying again" not in client.log


def test_profiles_and_roles(client, proxy, tmp_path):
    keys = dict(zip(["AccessKeyId", "SecretAccessKey"], KEYS.values(), strict=True))
    (tmp_path / "keys.json").write_text(json.dumps(keys | {"Version": 1}))
    lines = [
        "[profile fixed]",
        f"endpoint_url = {proxy.url}",
        "s3 =",
        "  region = other",
        "region=eu-west-2",
    ]
    lines += ["[profile process]", f"credential_process = cat {tmp_path}/keys.json"]
    (tmp_path / "config").write_text("\n".join(lines))
    saved = "\ufeff[fixed]\r\naws_access_key_id = {}\r\naws_secret_access_key = {}\r\n"
    (tmp_path / "credentials").write_text(saved.format(*KEYS.values()))
    files = {"AWS_CONFIG_FILE": f"{tmp_path}/config", "AWS_ACCESS_KEY_ID": "", "AWS_REGION": ""}
    request = in_bucket("csv")
    assert "batches" in client(request, **files, AWS_PROFILE="process")[0]
    assert 'names "absent"' in client(request, **files, AWS_PROFILE="absent")[0]["error"]
    files |= {"AWS_SHARED_CREDENTIALS_FILE": f"{tmp_path}/credentials", "AWS_PROFILE": "fixed"}
    assert "batches" in client(request, **files, AWS_ENDPOINT_URL="")[0]
    assert "/eu-west-2/" in proxy.log[-1][1]["Authorization"]


def test_only_the_wanted_columns_are_fetched(client, proxy, store):
    draw = np.random.default_rng(1)
    file = io.BytesIO()
    pq.write_table(
        pa.table({name: draw.random(200_000) for name in "abcd"}), file, row_group_size=50_000
    )
    store.put("bucket/wide.parquet", file.getvalue())
    [reply] = client(
        {
            "source": "table",
            "paths": ["s3://bucket/wide.parquet"],
            "columns": ["b"],
            "batch_size": 50_000,
        }
    )
    assert len(reply["batches"]) == 4
    assert 0.25 < proxy.bytes_sent() / len(file.getvalue()) < 0.35


@pytest.mark.parametrize("name", ["parquet", "shards"])
def test_four_ranks_fetch_each_byte_about_once(client, proxy, data, name):
    processes = [client.start([in_bucket(name, shard=(rank, 4))]) for rank in range(4)]
    replies = [client.finish(process)[0] for process in processes]
    assert_same(
        replies, client(*(at(data, SOURCES[name]) | {"shard": (rank, 4)} for rank in range(4)))
    )
    assert (
        0.95
        < proxy.bytes_sent() / sum(path.stat().st_size for path in (data / name).iterdir())
        < 1.05
    )


def test_killed_ranks_and_damage_leave_a_cache_that_serves(client, proxy, local, data):
    names, draw = ["parquet", "shards", "npy"], random.Random(0)
    requests = [in_bucket(name) for name in names]
    for _ in range(5):
        processes = [client.start(requests) for _ in range(2)]
        until = len(proxy.log) + draw.randrange(10, 40)
        while len(proxy.log) < until and any(process.poll() is None for process in processes):
            time.sleep(0.001)
        for process in processes:
            process.kill()
            process.communicate()
    before = proxy.bytes_sent()
    assert_same(client(*requests), map(local.get, names))
    total = sum(path.stat().st_size for name in names[:2] for path in (data / name).iterdir())
    assert proxy.bytes_sent() - before < 0.8 * total

    for path in (client.folder / "cache").rglob("*"):
        if path.is_file() and path.stat().st_size > 100_000:
            with path.open("r+b") as file:
                file.seek(draw.randrange(20_000, 100_000))
                file.write(b"damage")
    assert_same(client(*requests), map(local.get, names))


def test_ten_times_the_disk_cache_stays_within_it(client, store, tmp_path):
    limit, draw = 4 << 20, np.random.default_rng(2)
    table = pa.table({"id": np.arange(4200), "blob": [draw.bytes(10_000) for _ in range(4200)]})
    pq.write_table(table, tmp_path / "large.parquet", row_group_size=20)
    store.put("bucket/large.parquet", (tmp_path / "large.parquet").read_bytes())
    request = {"source": "table", "paths": ["@/large.parquet"], "batch_size": 500}
    process, most = client.start([at("s3://bucket", request)], HODCART_CACHE_BYTES=str(limit)), 0
    while process.poll() is None:
        most = max(most, client.cached_bytes())
        time.sleep(0.002)
    assert_same(client.finish(process), client(at(tmp_path, request)))
    assert limit / 2 < most <= 1.05 * limit


def test_a_tars_index_can_lie_beside_its_shards(client, proxy, store, local, tmp_path):
    client(in_bucket("shards", index=str(tmp_path / "made.index")))
    store.put("bucket/shards.index", (tmp_path / "made.index").read_bytes())
    shutil.rmtree(tmp_path / "cache")
    whole = proxy.bytes_sent()
    process = client.start(
        [in_bucket("shards", index="s3://bucket/shards.index", pause=["opened"])]
    )
    process.stdout.readline()
    assert proxy.bytes_sent() - whole < whole / 3
    assert_same(client.finish(process), [local["shards"]])
    assert client.log == ""


@pytest.mark.parametrize("way", [{}, {"exit": True}], ids=["break", "exit"])
@pytest.mark.parametrize("name", ["parquet", "many files"])
def test_leaving_does_not_wait_for_a_stalled_request(client, proxy, name, way):
    request = in_bucket(name, batch_size=1, steps=1)
    [[first]] = [reply["batches"] for reply in client(request)]
    number = int(first["id"]) // 400 if name == "parquet" else int(bytes(first["bytes"][0]))
    shutil.rmtree(client.folder / "cache")
    process = client.start(
        [request | way | {"pause": ["opened", "leaving"]}], HODCART_STALL_SECONDS="99"
    )
    process.stdout.readline()

    def change(request, answer):
        is_first = request.path.removesuffix(".parquet").endswith(f"/{number}")
        return answer if is_first else Answer(**vars(answer) | {"fault": "stall"})

    proxy.change = change
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "leaving\n"
    began = time.monotonic()
    process.communicate("\n", timeout=25)  # The server would hang up after 30 s.
    print(f"it left in {time.monotonic() - began:.2f} s")
    assert process.returncode == 0


def test_the_web_keeps_its_secrets(client, serve, data, local):
    def respond(request):
        path, query = request.path.split("?")
        is_known = (
            query == "token=private" and request.headers["Authorization"] == "Basic bWU6aGlkZGVu"
        )
        return Answer(302, headers={"Location": files.url + path}) if is_known else Answer(403)

    files = serve(
        lambda request: (
            part_of((data / request.path[1:]).read_bytes(), request)
            if "absent" not in request.path
            else Answer(404)
        )
    )
    root = serve(respond).url.replace("//", "//me:hidden@")
    good, absent, denied = client(
        SOURCES["parquet"] | {"paths": [f"{root}/parquet/{{0..3}}.parquet?token=private"]},
        {"load": f"{root}/absent.pt?token=private"},
        {"source": "table", "paths": [f"{root}/rows.csv?token=privateer"]},
    )
    assert_same([good], [local["parquet"]])
    assert "/absent.pt: " in absent["error"]
    assert "403" in denied["error"]
    shown = repr(
        [good["position"], absent, denied, client.log, files.log, *client.folder.rglob("*")]
    )
    assert not any(secret in shown for secret in ("private", "hidden", "Authorization"))


def test_a_web_server_without_ranges(client, serve, data, local):
    def respond(request):
        path = data / request.path[1:]
        time = {"Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"} if path.suffix != ".pt" else {}
        return Answer(200, path.read_bytes(), time) if path.exists() else Answer(404)

    plain = serve(respond)
    assert "no ETag or time" in client({"load": f"{plain.url}/weights.pt"})[0]["error"]
    names = ["csv", "npy"]
    assert_same(client(*(at(plain.url, SOURCES[name]) for name in names)), map(local.get, names))


def test_the_hub_is_pinned_to_a_commit(client, serve, data, local):
    kept = [
        path
        for pattern in ("parquet/*", "shards/*", "model/*", f"{ODD}/*")
        for path in data.glob(pattern)
    ]
    files = {str(path.relative_to(data)): path.read_bytes() for path in kept}
    hub = Hub(serve, {"first": files, "second": dict.fromkeys(files, b"gone")}, "hf_private")
    variables = {"HF_ENDPOINT": hub.front.url, "HF_TOKEN": "hf_private"}
    names = ["parquet", "shards", "odd keys"]
    requests = [at("hf://datasets/own/name", SOURCES[name]) for name in names]
    process = client.start([requests[0] | {"pause": ["opened"]}, *requests[1:]], **variables)
    process.stdout.readline()
    hub.main, hub.signature = "second", 2
    assert_same(client.finish(process), map(local.get, names))
    assert len(hub.front.log) < len(hub.files.log) / 2
    assert "private" not in repr(hub.files.log)

    model, absent = client(
        {"load": "hf://own/name@first/model"}, {"load": "hf://own/name@third"}, **variables
    )
    assert torch.equal(model["value"]["weight"], WEIGHT)
    assert "no such repository or revision" in absent["error"]
    [denied] = client(requests[0], HF_ENDPOINT=hub.front.url)
    assert "(401 GatedRepo)" in denied["error"]
    assert "HF_TOKEN is not set" in denied["error"]


def test_each_address_of_a_list_keeps_its_own_secrets(client, serve, data):
    def host(query):
        def respond(request):
            path, _, given = request.path.partition("?")
            if given != query or request.headers["Authorization"] != "Basic bWU6aGlkZGVu":
                return Answer(403)
            if path.startswith("/old"):
                return Answer(302, headers={"Location": server.url + request.path[4:]})
            return part_of((data / path[1:]).read_bytes(), request)

        server = serve(respond)
        return server.url.replace("//", "//me:hidden@")

    paths = f"{host('sig=A')}/parquet/0.parquet?sig=A::{host('sig=B')}/old/parquet/1.parquet?sig=B"
    remote, local = client(
        {"source": "table", "paths": [paths]},
        {"source": "table", "paths": [f"{data}/parquet/{{0,1}}.parquet"]},
    )
    assert_same([remote], [local])


def test_an_answer_that_ends_inside_its_headers_is_asked_for_again(client, serve, data):
    cuts = [b"HTTP/1.1 206 Partial Content\r\nServer: own\r\n"]

    def respond(request):
        if cuts:
            request.wfile.write(cuts.pop())
            raise ConnectionAbortedError
        return part_of((data / "weights.pt").read_bytes(), request)

    [reply] = client({"load": f"{serve(respond).url}/weights.pt"})
    assert torch.equal(reply["value"]["weight"], WEIGHT)


def test_a_copy_waits_for_the_space_that_another_rank_is_freeing(client, proxy):
    old = client.folder / "cache/hodcart-old"
    old.mkdir(parents=True)
    (old / "bytes").write_bytes(bytes(9 << 20))
    with open(old / "in-use.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        request = {"load": "s3://bucket/data/weights.pt", "mmap": True}
        process = client.start([request], HODCART_CACHE_BYTES=str(10 << 20))
        while not proxy.log and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.5)
    assert torch.equal(client.finish(process)[0]["value"]["weight"], WEIGHT)


@pytest.fixture
def script(build, client, tmp_path):
    if not (build / "bin/hodcart").exists():
        pytest.skip("a sanitizer's build has no package that plain Python can load")
    return lambda code, *args, **more: run_script(
        tmp_path, code, *args, variables=client.variables | more
    )


def test_a_new_manifest_finds_objects_as_they_are_now(script, serve):
    version = [0]

    def respond(request):
        version[0] += request.path == "/replace"
        return part_of(b"%d" % version[0], request)

    code = """
        from urllib.request import Request, urlopen

        def first_bytes(path, root):
            return hodcart.with_files([{"path": path}], "path", "bytes", root)[0]["bytes"]

        for number, (path, root) in enumerate([("a", sys.argv[1]), (sys.argv[1] + "/a", ".")] * 2):
            assert first_bytes(path, root) == b"%d" % number
            urlopen(Request(sys.argv[1] + "/replace", headers={"Range": "bytes=0-0"}))
    """
    script(code, serve(respond).url)


def test_tokens_are_read_again_after_a_refusal(script, serve, proxy):
    hub = Hub(serve, {"first": {"a": b"hub"}}, "right")
    answer_with_token = hub.respond

    def gated(request):
        if "/resolve/" not in request.path:
            del request.headers["Authorization"]
            request.headers["Authorization"] = "Bearer right"
        return answer_with_token(request)

    hub.front.respond = gated
    expired = Answer(400, b"<Error><Code>ExpiredToken</Code></Error>")
    proxy.change = lambda request, answer: (
        expired if request.headers["x-amz-security-token"] else answer
    )
    code = """
        for path, mend in [
            ("hf://own/name/a", lambda: os.environ.update(HF_TOKEN="right")),
            ("s3://bucket/data/many/7", lambda: os.environ.pop("AWS_SESSION_TOKEN")),
        ]:
            try:
                sys.exit(str(hodcart.file_dataset(path)[0]))
            except hodcart.Error as error:
                assert "denied" in str(error), error
            mend()
            print(hodcart.file_dataset(path)[0]["bytes"].decode())
    """
    done = script(code, HF_ENDPOINT=hub.front.url, AWS_SESSION_TOKEN="old")
    assert done.stdout.split() == ["hub", "7"]


def test_mended_keys_and_a_manifests_relative_paths(script, store):
    store.put("bucket/clips/a.bin", b"sound")
    code = """
        right, os.environ["AWS_SECRET_ACCESS_KEY"] = os.environ["AWS_SECRET_ACCESS_KEY"], "mistyped"
        manifest = [{"path": path} for path in ["a.bin", "./a.bin", "../clips/a.bin"]]
        try:
            sys.exit(str(hodcart.file_dataset("s3://bucket/clips")))
        except hodcart.Error as error:
            assert "denied" in str(error)
        os.environ["AWS_SECRET_ACCESS_KEY"] = right
        clips = hodcart.with_files(manifest, "path", "bytes", "s3://bucket/clips")
        assert [clip["bytes"] for clip in clips] == [b"sound"] * 3
    """
    script(code)
