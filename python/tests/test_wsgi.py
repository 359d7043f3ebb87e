import io
import re
from wsgiref.util import FileWrapper, setup_testing_defaults
from wsgiref.validate import validator

import pytest

import blkkin_trace as trace
from blkkin_trace.wsgi import Middleware

TRACE, SPAN = "0123456789abcdef0fedcba987654321", "00000000000000a1"
SAMPLED = f"00-{TRACE}-{SPAN}-01"


def call(app, **environ):
    setup_testing_defaults(environ)
    return app({"QUERY_STRING": "", **environ}, lambda status, headers: None)


def passed_on(**environ):
    """The request's trace id, and the headers for its next call."""

    def app(_, start_response):
        start_response("200 OK", [])
        return [trace.current().trace_id, trace.current().headers()]

    return call(Middleware(app, "tests"), **environ)


@pytest.mark.parametrize(
    "headers",
    [
        {"HTTP_TRACEPARENT": SAMPLED},
        {"HTTP_B3": f"{TRACE}-{SPAN}-1"},
        {"HTTP_X_B3_TRACEID": TRACE, "HTTP_X_B3_SPANID": SPAN},
    ],
)
def test_the_callers_id_is_kept_and_passed_on_in_both_forms(headers):
    trace_id, sent = passed_on(**headers)
    own = sent["X-B3-SpanId"]
    assert trace_id == TRACE and own != SPAN
    assert sent == {
        "traceparent": f"00-{TRACE}-{own}-01",
        "X-B3-TraceId": TRACE,
        "X-B3-SpanId": own,
        "X-B3-Sampled": "1",
    }


def test_a_request_that_the_caller_did_not_sample_is_passed_on_as_it_came():
    header = f"00-{TRACE}-{SPAN}-00"
    trace_id, sent = passed_on(HTTP_TRACEPARENT=header, HTTP_TRACESTATE="other=1")
    assert trace_id is None
    assert (sent["traceparent"], sent["tracestate"]) == (header, "other=1")
    assert sent["X-B3-Sampled"] == "0"


@pytest.mark.parametrize("key", ["HTTP_TRACEPARENT", "HTTP_B3", "HTTP_X_B3_TRACEID"])
@pytest.mark.parametrize(
    "value", ["", "-", "0" * 70000, f"{SAMPLED}\0", f"{SAMPLED},{SAMPLED}", "é\udc80", b"0", 0]
)
def test_a_malformed_header_starts_a_new_trace(key, value):
    trace_id, sent = passed_on(**{key: value}, HTTP_TRACESTATE="other=1")
    assert re.fullmatch("[0-9a-f]{16}", trace_id) and trace_id not in TRACE
    assert "tracestate" not in sent


def test_a_tracestate_that_cannot_be_sent_is_dropped():
    trace_id, sent = passed_on(HTTP_TRACEPARENT=SAMPLED, HTTP_TRACESTATE="a=1\r\nHost: b")
    assert trace_id == TRACE and "tracestate" not in sent


def test_interleaved_bodies_keep_their_own_stages_until_they_are_closed():
    spans = []

    def app(_, start_response):
        start_response("200 OK", [("Content-Type", "text/plain")])
        spans.append(trace.current())
        with trace.stage("streaming") as stage:
            while True:
                yield b"own" if trace.current() is stage else b"other"

    checked = validator(Middleware(validator(app), "tests"))
    bodies = [call(checked, PATH_INFO="/\xff", SCRIPT_NAME="") for _ in range(2)]
    assert [next(body) for body in bodies * 2] == [b"own"] * 4
    assert not trace.current().traced and [span.traced for span in spans] == [True, True]
    bodies[0].close()
    assert [span.traced for span in spans] == [False, True]
    bodies[1].close()


def test_an_exception_passes_through_and_ends_the_request():
    spans = []

    def app(*_):
        spans.append(trace.current())
        raise KeyError("missing")

    with pytest.raises(KeyError):
        call(Middleware(app, "tests"))
    assert not spans[0].traced and trace.current() is not spans[0]


@pytest.mark.parametrize("body", [[b"text"], FileWrapper(io.BytesIO())])
def test_the_server_still_recognises_lists_and_files(body):
    app = Middleware(lambda *_: body, "tests")
    assert call(app, **{"wsgi.file_wrapper": FileWrapper}) is body
