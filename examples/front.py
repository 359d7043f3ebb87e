"""An Eventlet service that compresses uploads for store.py. Usage: front.py PORT STORE_PORT"""

# Eventlet must patch the standard library before that is imported.
# ruff: noqa: E402
import eventlet

eventlet.monkey_patch()

import logging
import sys
import zlib
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import eventlet.wsgi

import blkkin_trace as trace
from blkkin_trace.logging import SpanHandler
from blkkin_trace.wsgi import Middleware

logging.basicConfig(level=logging.INFO)
logging.getLogger().addHandler(SpanHandler())
logger = logging.getLogger("front")


def app(environ, start_response):
    path, data = environ["PATH_INFO"], environ["wsgi.input"].read()
    logger.info("received %s", path)
    with trace.stage("compress"):
        packed = zlib.compress(data)
        trace.annotate("saved_bytes", len(data) - len(packed))
    with closing(HTTPConnection("127.0.0.1", int(sys.argv[2]))) as store:
        store.request("PUT", quote(path, encoding="latin-1"), packed)
        response = store.getresponse()
        start_response(f"{response.status} {response.reason}", [])
        return [response.read()]


app = Middleware(app, "front")
eventlet.wsgi.server(eventlet.listen(("127.0.0.1", int(sys.argv[1])), backlog=512), app)
