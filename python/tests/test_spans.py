import asyncio
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import eventlet
import pytest
from eventlet import tpool

import blkkin_trace as trace
from blkkin_trace.logging import SpanHandler


def test_jobs_run_under_the_span_that_submitted_them(service):
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            with service.request() as request:
                assert pool.submit(trace.current).result() is request
        assert not pool.submit(trace.current).result().traced


def test_a_thread_has_a_span_only_if_it_is_carried(service):
    seen = []

    def look():
        seen.append(trace.current().trace_id)

    with service.request() as request:
        for target in (look, trace.carry(look)):
            thread = threading.Thread(target=target)
            thread.start()
            thread.join()
        assert seen == [None, request.trace_id]


def test_tasks_keep_their_own_spans(service):
    async def child():
        await asyncio.sleep(0)
        return await asyncio.to_thread(trace.current)

    async def one():
        with service.request(), trace.stage("waiting", wait=True) as stage:
            return await asyncio.gather(child(), child()) == [stage, stage]

    async def many():
        return await asyncio.gather(*(one() for _ in range(50)))

    assert asyncio.run(many()) == [True] * 50


def test_green_threads_keep_their_own_spans(service):
    def one(_):
        with service.request() as request:
            eventlet.sleep(0)
            seen = [eventlet.spawn(trace.current).wait(), tpool.execute(trace.current)]
            return [*seen, trace.current()] == [request] * 3

    assert list(eventlet.GreenPool().imap(one, range(50))) == [True] * 50
    tpool.killall()


def test_a_span_that_has_ended_takes_no_children_and_passes_nothing_on(service):
    with service.request():
        late = trace.carry(lambda: trace.stage("late"))
    assert not late().traced and late().headers() == {}


def test_a_log_record_that_cannot_be_formatted_does_not_raise(service, capsys):
    logger = logging.Logger("test")
    logger.addHandler(SpanHandler())
    logger.info("%d", "not formatted outside a request")
    assert not capsys.readouterr().err
    with service.request():
        logger.info("%d", "text")
    assert "Logging error" in capsys.readouterr().err


def test_no_annotation_fails_a_request(service):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    with service.request() as request:
        for value in (Unprintable(), "\udc80\0", "x" * 100_000, None):
            trace.annotate(value, value)
            trace.log(value)
        assert request.traced


def test_an_unknown_op_is_named(service):
    with pytest.raises(ValueError, match=r"one of other, read.*'get'"):
        service.request(op="get")


def test_without_a_control_file_the_callers_headers_still_pass_through():
    program = """
import os, blkkin_trace
with blkkin_trace.Service("quiet").serve({"B3": "000000000000000a-000000000000000b-1"}) as span:
    print(span.traced, span.call().headers()["traceparent"], len(os.listdir("/proc/self/task")))
"""
    environment = {**os.environ, "BLKKIN_CONTROL": "/nonexistent"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == f"False 00-{'a':0>32}-000000000000000b-01 1\n"
