"""Servers on loopback that the tests of stores put before a real one, or in its place."""

import hashlib
import http.client
import json
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    fault: str = ""  # After half of the body, "cut" closes and "stall" falls silent.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        answer = self.server.respond(self)
        self.server.log.append((self.path, dict(self.headers), len(answer.body)))
        self.send_response_only(answer.status)
        for name, value in (answer.headers | {"Content-Length": len(answer.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body[: len(answer.body) // 2] if answer.fault else answer.body)
        if answer.fault == "stall":
            self.server.has_ended.wait(30)
        self.close_connection = bool(answer.fault)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.log, self.has_ended = respond, [], threading.Event()
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *args):
        """A client may hang up at any time."""

    def bytes_sent(self):
        return sum(size for _, _, size in self.log)

    def close(self):
        self.has_ended.set()
        self.shutdown()
        self.socket.close()


def forwarded(request, port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", request.path, headers=dict(request.headers))
    response = connection.getresponse()
    own = ("content-length", "transfer-encoding", "connection")
    headers = {
        name.lower(): value for name, value in response.getheaders() if name.lower() not in own
    }
    answer = Answer(response.status, response.read(), headers)
    connection.close()
    return answer


def part_of(data, request):
    tag = {"ETag": f'"{hashlib.md5(data).hexdigest()}"'}
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    return Answer(
        206, data[first : last + 1], tag | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
    )


class Hub:
    """The part of the Hub's interface that hodcart uses. Files come from another host."""

    def __init__(self, serve, commits, token):
        self.commits, self.token, self.signature = commits, token, 1
        self.main = next(iter(commits))
        self.files = serve(self.give_file)
        self.front = serve(self.respond)

    def give_file(self, request):
        url = urlsplit(request.path)
        if url.query != f"signature={self.signature}":
            return Answer(403)
        commit, path = unquote(url.path[1:]).split("/", 1)
        return part_of(self.commits[commit][path], request)

    def respond(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return Answer(401, headers={"X-Error-Code": "GatedRepo"})
        url = urlsplit(request.path)
        action, revision, path = (unquote(url.path).split("/own/name/")[1] + "/").split("/", 2)
        if action == "revision":
            commit = self.main if revision == "main" else revision
            return (
                Answer(200, json.dumps({"sha": commit}).encode())
                if commit in self.commits
                else Answer(404)
            )
        if action == "resolve":
            place = f"{self.files.url}/{revision}/{quote(path[:-1])}?signature={self.signature}"
            return Answer(302, headers={"Location": place})
        entries = {}
        for name, data in self.commits[revision].items():
            if name.startswith(path):
                own, *below = name.removeprefix(path).split("/")
                kind = "directory" if below else "file"
                oid = hashlib.sha1(data).hexdigest()
                entries[own] = {"type": kind, "path": path + own, "size": len(data), "oid": oid}
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        more = f'<{self.front.url}{url.path}?cursor={start + 2}>; rel="next"'
        page = json.dumps(list(entries.values())[start : start + 2]).encode()
        if not entries:
            return Answer(404, headers={"X-Error-Code": "EntryNotFound"})
        return Answer(200, page, {"Link": more} if start + 2 < len(entries) else {})
