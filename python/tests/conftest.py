"""These tests run under libblkkin's private-lttng.sh. Those of whole traces need a cluster."""

import os
import subprocess
import threading
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import pytest

from blkkin_trace import Service


@pytest.fixture(scope="session", autouse=True)
def service():
    Path(os.environ["BLKKIN_CONTROL"]).write_text("sample all\n")
    for command in (
        "lttng-sessiond --no-kernel --daemonize",
        "lttng create --no-output",
        "lttng enable-event --userspace blkkin:batch",
        "lttng start",
    ):
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
    os.environ["LTTNG_UST_REGISTER_TIMEOUT"] = "60000"
    return Service("tests")


@pytest.fixture
def serve():
    """`serve(app)` starts a server and returns its port."""
    servers = []

    class Server(ThreadingMixIn, WSGIServer):
        pass

    def start(app):
        server = make_server("127.0.0.1", 0, app, Server)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
