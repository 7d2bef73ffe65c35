"""Stands in front of moto, to record each call and to answer as AWS would where moto cannot."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx

# Lambda and Pipes name the operation by its method and path.
REST = {
    "GET /2015-03-31/event-source-mappings/?": "ListEventSourceMappings",
    "GET /2015-03-31/functions/(?P<FunctionName>[^/]+)/configuration": "GetFunctionConfiguration",
    "GET /v1/pipes": "ListPipes",
    "GET /v1/pipes/(?P<Name>[^/]+)": "DescribePipe",
}


class Call(NamedTuple):
    action: str  # as in an IAM policy
    region: str
    parameters: dict


class Failure(NamedTuple):
    code: str
    status: int = 400
    message: str = "refused by the stub"


DENIED = Failure("AccessDenied", 403)
THROTTLED = Failure("ThrottlingException")
UNSUPPORTED = Failure("InvalidAction")


def call_of(method, target, headers, body):
    region, service = re.search(r"Credential=\w+/\d+/([\w-]+)/(\w+)/", headers["Authorization"]).groups()
    if operation := headers.get("X-Amz-Target"):
        return Call(f"{service}:{operation.rpartition('.')[2]}", region, json.loads(body))
    if "Action" in (form := dict(parse_qsl(body.decode()))):
        return Call(f"{service}:{form['Action']}", region, form)
    url = urlsplit(target)
    for route, operation in REST.items():
        if match := re.fullmatch(route, f"{method} {unquote(url.path)}"):
            return Call(f"{service}:{operation}", region, match.groupdict() | dict(parse_qsl(url.query)))
    return Call(f"{service}:{method} {url.path}", region, {})


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def respond(self):
        stub, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = call_of(self.command, self.path, self.headers, body)
        stub.calls.append(call)
        answer = stub.answers.get(call.action)
        answer = answer(call) if callable(answer) else answer
        status, headers = 200, {}
        if answer is None:
            moto = stub.moto.request(self.command, self.path, headers=self.headers.items(), content=body)
            status, content = moto.status_code, moto.content
            headers = {name: value for name, value in moto.headers.items() if name.startswith("x-amzn")}
        elif not isinstance(answer, Failure):
            content = json.dumps(answer).encode()
        elif "Action" in call.parameters:
            error = f"<Error><Code>{answer.code}</Code><Message>{answer.message}</Message></Error>"
            status, content = answer.status, f"<ErrorResponse>{error}</ErrorResponse>".encode()
        else:
            status, content = (
                answer.status,
                json.dumps({"__type": answer.code, "message": answer.message}).encode(),
            )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


@contextmanager
def aws_stub(moto_url):
    """Yields a server with `url`, `calls` and `answers`.

    `answers` maps an action to a JSON answer, a `Failure`, or a function of the `Call` that returns one.
    Without one, moto answers.
    """
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stub,
        httpx.Client(base_url=moto_url, timeout=60, trust_env=False) as stub.moto,
    ):
        stub.url, stub.calls, stub.answers = f"http://127.0.0.1:{stub.server_port}", [], {}
        thread = threading.Thread(target=stub.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield stub
        finally:
            stub.shutdown()
            thread.join()
