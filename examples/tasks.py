"""Reads blocks of an RBD image in asyncio tasks, one trace each. Usage: tasks.py POOL IMAGE"""

import asyncio
import sys
import zlib

import rados
import rbd

import blkkin_trace as trace

service = trace.Service("scanner")


async def scan(image, offset):
    with service.request("scan", op="read"):
        trace.annotate("at", offset)
        data = await asyncio.to_thread(image.read, offset, 4096)
        with trace.stage("checksum"):
            return zlib.crc32(data)


async def main(image):
    print(*await asyncio.gather(*(scan(image, block * 4096) for block in range(8))))


with (
    rados.Rados(conffile="") as cluster,
    cluster.open_ioctx(sys.argv[1]) as pool,
    rbd.Image(pool, sys.argv[2]) as image,
):
    asyncio.run(main(image))
