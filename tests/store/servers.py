"""Servers on loopback: SeaweedFS for S3, and one of our own that can be made to misbehave."""

import gzip
import hashlib
import json
import random
import socket
import subprocess
import threading
import time
import zlib
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import nthdim as nd

BUCKET = "arrays"
WRITER = {"key": "made-up-writer", "secret": "made/up+writer-secret"}
READER = {"key": "made-up-reader", "secret": "made/up+reader-secret"}


def free_ports(count):
    """Below the range that the system hands to outgoing connections."""
    ports = []
    for port in random.SystemRandom().sample(range(20_000, 30_000), 500):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            break
    return ports


def start_seaweed(folder):
    def identity(keys, *actions):
        pair = {"accessKey": keys["key"], "secretKey": keys["secret"]}
        return {"name": keys["key"], "credentials": [pair], "actions": actions}

    people = [identity(WRITER, "Admin", "Read", "Write", "List"), identity(READER, "Read", "List")]
    (folder / "s3.json").write_text(json.dumps({"identities": people}))
    services = ["s3", "master", "volume", "filer"]
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    settings = dict(zip(names, free_ports(len(names)), strict=True)) | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "master.peers": "none",
        "volume.max": 20,
        "volume.minFreeSpace": 0,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in settings.items())]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    return server, settings


@contextmanager
def seaweed(folder):
    """Runs an S3 server with one bucket, and gives its endpoint."""
    server, settings = start_seaweed(folder)
    endpoint, deadline = f"http://127.0.0.1:{settings['s3.port']}", time.monotonic() + 180
    options = WRITER | {"endpoint_url": endpoint, "retries": 0}
    try:
        while True:
            try:
                # A bucket is a folder of the filer.
                with closing(HTTPConnection("127.0.0.1", settings["filer.port"], 60)) as filer:
                    filer.request("POST", f"/buckets/{BUCKET}/")
                    filer.getresponse().read()
                nd.save(f"s3://{BUCKET}/ready/{time.monotonic_ns()}", [1], storage_options=options)
                break
            except OSError as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((folder / "log").read_text()[-3000:]) from error
                time.sleep(0.1)
        yield endpoint
    finally:
        server.kill()
        server.wait()


class Handler(BaseHTTPRequestHandler):
    """The files of a folder, by the part of HTTP, S3 and Google's storage that clients use."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        headers = {"Last-Modified": self.date_time_string(self.server.written)} | headers
        if self.server.chunked:
            headers["Transfer-Encoding"] = "chunked"
            parts = [body[start : start + 5000] for start in range(0, len(body), 5000)]
            body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
        else:
            headers.setdefault("Content-Length", len(body))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def versions(self, body):
        digest = hashlib.sha256(body + self.server.mirror()).hexdigest()[:12]
        return {"ETag": f'"{digest}"', "x-goog-generation": str(int(digest, 16))}

    def serve(self):
        url = urlsplit(self.path)
        self.key, self.query = unquote(url.path).lstrip("/"), parse_qs(url.query)
        self.body = self.server.receive(self.rfile, int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.key, self.headers, url.query))
        if self.server.interfere(self):
            return
        file = self.server.folder / self.key
        if "list-type" in self.query:
            self.listing(file)
        else:
            getattr(self, self.command.lower())(file)

    do_GET = do_PUT = do_DELETE = serve

    def get(self, file):
        if not file.is_file():
            return self.answer(404)
        body = file.read_bytes()
        headers = self.versions(body)
        if coding := self.server.coding:
            body = {"gzip": gzip.compress, "deflate": zlib.compress}.get(coding, bytes)(body)
            headers["Content-Encoding"] = coding
        if "Range" not in self.headers or not self.server.knows_ranges:
            return self.answer(200, body, **headers)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        span = range(len(body))[
            slice(int(first), int(last) + 1) if first else slice(-int(last), None)
        ]
        headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{len(body)}"
        self.answer(206, body[span.start : span.stop], **headers)

    def put(self, file):
        now = self.versions(file.read_bytes())["x-goog-generation"] if file.exists() else "0"
        if self.headers.get("x-goog-if-generation-match", now) != now:
            return self.answer(412)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self.body)
        self.answer(200, **self.versions(self.body))

    def delete(self, file):
        file.unlink(missing_ok=True)
        self.answer(204)

    def listing(self, bucket):
        prefix, entries = self.query.get("prefix", [""])[0], set()
        files = filter(lambda file: file.is_file(), (bucket / prefix).rglob("*"))
        sizes = {str(file.relative_to(bucket)): file.stat().st_size for file in files}
        sizes |= {key: 0 for key in self.server.odd_keys if key.startswith(prefix)}
        for key, size in sizes.items():
            name, slash, _ = key.removeprefix(prefix).partition("/")
            entries.add(
                f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                if slash and "delimiter" in self.query
                else f"<Contents><Key>{key}</Key><Size>{size}</Size>"
                "<LastModified>1970-01-01T00:00:00Z</LastModified></Contents>"
            )
        self.answer(
            200, f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode()
        )


class Web(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False
    knows_ranges = True
    written = 0
    chunked = False
    # The Content-Encoding of its answers.
    coding = None
    # Listed, though no file could have such names.
    odd_keys = ()

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.requests = folder, []
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        # Says whether it has dealt with a request.
        self.interfere = lambda request: False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def receive(self, stream, length):
        return stream.read(length)

    def mirror(self):
        """What sets the tags of the mirror that answers apart from those of the others."""
        return b""

    def fail(self, suffix, status, body=b"", times=10**9):
        """Answers requests for keys with this end so, the first so many times."""
        turns = iter(range(times))

        def interfere(request):
            if hit := request.key.endswith(suffix) and next(turns, None) is not None:
                request.answer(status, body)
            return hit

        self.interfere = interfere

    def chunk_requests(self):
        return [request for request in self.requests if "/c/" in request[1]]

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
