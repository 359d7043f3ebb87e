"""Many requests at once, each of which names itself in all that it does.

Usage: interleaved.py threads|tasks|green|forks POOL/IMAGE COUNT
"""

import asyncio
import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import rados
import rbd

import blkkin_trace as trace

mode, (pool_name, image_name), count = sys.argv[1], sys.argv[2].split("/"), int(sys.argv[3])
service = trace.Service(mode)


def steps(number, pool, image):
    """Yields wherever another request may take over the thread. Odd ones are not sampled."""
    name = f"{image_name}-{mode}-{number}"
    with service.serve({"b3": "0" if number % 2 else "1"}, "request"):
        trace.annotate("who", name)
        yield
        with trace.stage("first"):
            yield
            write = pool.aio_write_full(name, b"data")
            while not write.is_complete():
                yield
        yield
        if not number % 2:
            image.read(number * 512, 512)
        with trace.stage("second", wait=True):
            yield
            pool.remove_object(name)


def blocking(number, sleep=time.sleep):
    for _ in steps(number, pool, image):
        sleep(0.005)


async def task(number):
    for _ in steps(number, pool, image):
        await asyncio.sleep(0.005)


async def tasks():
    await asyncio.gather(*map(task, range(count)))


def connect():
    cluster = rados.Rados(conffile="")
    cluster.connect()
    pool = cluster.open_ioctx(pool_name)
    return cluster, pool, rbd.Image(pool, image_name, read_only=True)


def forked(number):
    _, pool, image = connect()
    for _ in steps(number, pool, image):
        time.sleep(0.005)


if mode == "forks":
    with service.request("parent"):
        context = multiprocessing.get_context("fork")
        children = [context.Process(target=forked, args=[number]) for number in range(count)]
        for child in children:
            child.start()
        for child in children:
            child.join()
    sys.exit(any(child.exitcode for child in children))

cluster, pool, image = connect()
if mode == "threads":
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(blocking, range(count)))
elif mode == "tasks":
    asyncio.run(tasks())
else:
    import eventlet

    list(eventlet.GreenPool().imap(lambda number: blocking(number, eventlet.sleep), range(count)))
image.close()
