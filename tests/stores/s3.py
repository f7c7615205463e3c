"""An S3 server on loopback: moto, behind a front that checks keys, records requests and can fail.

It runs in the tests' own process, so a test can act at an exact request of the engine.
"""

import io
import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

ACCESS_KEY = "FAVILLATESTKEYID"
SECRET_KEY = "favilla-test-secret"


@dataclass
class Request:
    method: str
    path: str
    query: str
    environ: dict

    @property
    def is_copy(self) -> bool:
        return "HTTP_X_AMZ_COPY_SOURCE" in self.environ

    @property
    def is_listing(self) -> bool:
        return "list-type" in self.query

    @property
    def changes(self) -> bool:
        return self.method not in ("GET", "HEAD")


# Sees each request before the store does. It may block, or return the status to fail it with.
Hook = Callable[[Request], str | None]


class S3:
    def __init__(self) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests: list[Request] = []
        self._hook: Hook | None = None
        self._store = create_backend_app("s3")
        # moto checks a write's condition and stores its object in separate steps.
        self._one_at_a_time = threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

    def close(self) -> None:
        self._server.shutdown()

    def settings(self, prefix: str = "fs.s3a.") -> dict[str, str]:
        values = {"endpoint": self.endpoint, "access.key": ACCESS_KEY, "secret.key": SECRET_KEY}
        return {prefix + key: value for key, value in values.items()}

    def keys(self, url: str) -> list[str]:
        """What any other tool finds below the folder `url`."""
        bucket, prefix = _split(f"{url}/")
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [item["Key"][len(prefix) :] for page in pages for item in page.get("Contents", [])]

    def put(self, url: str, content: bytes) -> None:
        bucket, key = _split(url)
        self.client.put_object(Bucket=bucket, Key=key, Body=content)

    def get(self, url: str) -> bytes:
        bucket, key = _split(url)
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    @contextmanager
    def watch(self, hook: Hook | None = None) -> Iterator[list[Request]]:
        """Gives the requests that arrive in the block."""
        self.requests, self._hook = [], hook
        try:
            yield self.requests
        finally:
            self.requests, self._hook = [], None

    def _serve(self, environ, start_response):
        length = int(environ.get("CONTENT_LENGTH") or 0)
        body = environ["wsgi.input"].read(length)
        environ["wsgi.input"] = io.BytesIO(body)
        path, query = environ["PATH_INFO"], unquote(environ["QUERY_STRING"])
        request = Request(environ["REQUEST_METHOD"], path, query, environ)
        self.requests.append(request)
        signed = re.search("Credential=([^/]*)", environ.get("HTTP_AUTHORIZATION", ""))
        if len(body) < length:
            status = "400 Bad Request"
        elif signed and signed[1] != ACCESS_KEY:
            status = "403 Forbidden"
        else:
            status = (hook := self._hook) and hook(request)
        if status:
            # As S3 does, the error echoes the request's credentials.
            echo = f"{environ.get('HTTP_AUTHORIZATION')} {environ.get('HTTP_X_AMZ_SECURITY_TOKEN')}"
            text = f"<Error><Code>Refused</Code><Request>{echo}</Request></Error>".encode()
            start_response(status, [("Content-Length", str(len(text)))])
            return [] if request.method == "HEAD" else [text]
        with self._one_at_a_time:
            return list(self._store(environ, start_response))


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key
