import http.client
import json
import socket
import urllib.request
from contextlib import closing

import pytest
import urllib3
from eventlet.green.http import client as green_client

from blkkin_trace import Span


def echo(environ, start_response):
    start_response("200 OK", [])
    return [json.dumps({key: environ[key] for key in environ if key[:5] == "HTTP_"}).encode()]


def with_http_client(port, headers, module=http.client):
    with closing(module.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/", headers=headers)
        return json.load(connection.getresponse())


def with_eventlet(port, headers):
    return with_http_client(port, headers, green_client)


def with_urllib(port, headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(f"http://127.0.0.1:{port}", None, headers)) as response:
        return json.load(response)


def with_urllib3(port, headers):
    with urllib3.HTTPConnectionPool("127.0.0.1", port) as pool:
        return json.loads(pool.request("GET", "/", headers=headers).data)


@pytest.fixture
def calls(monkeypatch):
    """The spans of the calls made."""
    begun, original = [], Span.call
    monkeypatch.setattr(Span, "call", lambda span: begun.append(original(span)) or begun[-1])
    return begun


@pytest.mark.parametrize("get", [with_http_client, with_eventlet, with_urllib, with_urllib3])
def test_a_call_sends_its_own_span_which_ends_with_the_body(service, serve, calls, get):
    with service.request() as request:
        seen = get(serve(echo), {})
        assert seen["HTTP_X_B3_TRACEID"] == request.trace_id
        assert seen["HTTP_X_B3_SPANID"] != request.headers()["X-B3-SpanId"]
        assert seen["HTTP_TRACEPARENT"][3:35] == request.trace_id.zfill(32)
        assert [call.traced for call in calls] == [False]


def test_nothing_is_added_outside_a_request_or_to_the_programs_own_trace_headers(service, serve):
    port, plain = serve(echo), {"HTTP_HOST", "HTTP_ACCEPT_ENCODING"}
    assert set(with_http_client(port, {})) == plain
    with service.request():
        assert set(with_http_client(port, {"B3": "0"})) == plain | {"HTTP_B3"}


def test_a_call_whose_body_is_not_read_ends_with_its_parent(service, serve, calls):
    connection = http.client.HTTPConnection("127.0.0.1", serve(echo))
    with service.request():
        connection.request("GET", "/")
        response = connection.getresponse()
        assert calls[0].traced
    assert not calls[0].traced
    assert "HTTP_TRACEPARENT" in json.load(response)


def test_a_refused_call_raises_as_before_and_ends(service, calls):
    with socket.socket() as deaf, service.request():
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError):
            http.client.HTTPConnection(*deaf.getsockname()).request("GET", "/")
        assert [call.traced for call in calls] == [False]
