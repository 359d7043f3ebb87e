"""An Eventlet service that keeps what is PUT to it in RADOS. Usage: store.py PORT POOL"""

import logging
import sys

import eventlet.wsgi
import rados
from eventlet import tpool

from blkkin_trace.logging import SpanHandler
from blkkin_trace.wsgi import Middleware

logging.basicConfig(level=logging.INFO)
logging.getLogger().addHandler(SpanHandler())
logger = logging.getLogger("store")

cluster = rados.Rados(conffile="")
cluster.connect()
# librados blocks, so its calls go to Eventlet's native threads.
pool = tpool.Proxy(cluster.open_ioctx(sys.argv[2]))


def app(environ, start_response):
    name, data = environ["PATH_INFO"].lstrip("/"), environ["wsgi.input"].read()
    pool.write_full(name, data)
    logger.info("stored %s", name)
    start_response("201 Created", [])
    return [b"stored\n"]


app = Middleware(app, "store")
eventlet.wsgi.server(eventlet.listen(("127.0.0.1", int(sys.argv[1])), backlog=512), app)
