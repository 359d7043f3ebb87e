"""The trees of a plain write and a plain read, from librbd or librados down."""

from trees import tree


def _round_trip(receiver, work):
    return tree(
        f"""
        msgr.encode
        msgr.send_queue
        msgr.frame
        msgr.network
        msgr.receive @{receiver}
        {{work}}
        msgr.encode @{receiver}
        msgr.send_queue @{receiver}
        msgr.frame @{receiver}
        msgr.network
        msgr.receive
        """,
        work=work,
    )


_TO_PG = tree("""
    osd.dispatch
    osd.queue
    osd.pg_lock
    osd.check
""")

_COMMIT = tree("""
    osd.commit
      bluestore.txc
        bluestore.prepare
          bluestore.allocate
        bluestore.data_write
        bluestore.kv_queue
        bluestore.flush
        bluestore.kv_submit
        bluestore.kv_sync
        bluestore.finalize
""")

_REPLICA_OP = tree(
    """
    osd.replica_op @replica
      {to_pg}
      osd.apply
      {commit}
    """,
    to_pg=_TO_PG,
    commit=_COMMIT,
)

_PRIMARY_WRITE = tree(
    """
    osd.op @primary
      {to_pg}
      osd.object_context
      osd.execute
      osd.replicate
        osd.replica
          {replica}
          {to_pg}
        osd.replica
          {replica}
          {to_pg}
        {commit}
      osd.reply
    """,
    to_pg=_TO_PG,
    commit=_COMMIT,
    replica=_round_trip("replica", _REPLICA_OP),
)

_PRIMARY_READ = tree(
    """
    osd.op @primary
      {to_pg}
      osd.object_context
      osd.execute
        bluestore.read
          bluestore.device_read
          bluestore.verify
      osd.reply
    """,
    to_pg=_TO_PG,
)

_RADOS = """
    rados.op
      rados.attempt
        {osd}
"""
RADOS_WRITE = tree(_RADOS, osd=_round_trip("primary", _PRIMARY_WRITE))
RADOS_READ = tree(_RADOS, osd=_round_trip("primary", _PRIMARY_READ))

_RBD = """
    rbd.io
      rbd.queue
      rbd.object
        {rados}
        rados.callback_wait
      rbd.callback_wait
"""
RBD_WRITE = tree(_RBD, rados=RADOS_WRITE)
RBD_READ = tree(_RBD, rados=RADOS_READ)
