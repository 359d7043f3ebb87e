---
# Each instance is a set of four daemons on the segment of its name, with the configuration
# /etc/archipelago/NAME.conf.
#   store    rados: the pools NAME-maps and NAME-blocks, with the CRUSH rule of the pool `like`
#            file: the folders maps and blocks in archipelago_directory/NAME
#   traced   false for the daemons without tracing
#   started  false for one that `blkkin bench` starts only while it needs it
archipelago_instances:
  - {name: archipelago, store: rados, like: rbd, traced: true, started: true}
  - {name: archipelago-off, store: rados, like: rbd-stock, traced: false, started: false}
  - {name: archipelago-file, store: file, traced: true, started: false}
  - {name: archipelago-file-off, store: file, traced: false, started: false}

archipelago_directory: /var/lib/archipelago
archipelago_pg_num: {maps: 4, blocks: 32}
archipelago_segment_mib: 2048
# How long a request waits for a dead daemon to come back.
archipelago_peer_timeout_seconds: 30

# What the packages depend on, for nodes that cannot reach a mirror.
archipelago_debian_packages: [libglib2.0-0t64, libinih1, librados2, libtcmalloc-minimal4t64]
