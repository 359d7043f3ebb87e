"""Sends PUT requests all at once, and prints their statuses as JSON.

Usage: http_requests.py PORT, with a JSON object from paths to headers on standard input
"""

import json
import sys
from http.client import HTTPConnection

connections = {}
for path, headers in json.load(sys.stdin).items():
    connections[path] = connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.putrequest("PUT", path)
    for name, value in {**headers, "Content-Length": "100"}.items():
        connection.putheader(name, value)
    connection.endheaders()
# No request can finish before all have begun.
for connection in connections.values():
    connection.send(b"a" * 100)
print(json.dumps({path: each.getresponse().status for path, each in connections.items()}))
