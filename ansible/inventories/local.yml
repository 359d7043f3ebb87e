---
# The local cluster's settings, as an inventory. `blkkin up` adds the nodes' addresses.
all:
  vars:
    packages_all: true
    # The store's files belong to this number on the host too. Debian never gives it out.
    account_uid: 65100
    blkkin_archipelago: true
    archipelago_directory: /dev/shm/archipelago-objects
    osd_switch_rolling: false
    ceph_manager_hosts: [node1]
    ceph_pools_wait_seconds: 240
    ceph_pools_wanted: "{{ local_pools[:local_builds] }}"
    ceph_osd_devices: "{{ local_devices[:local_builds] }}"
    local_builds: "{{ 3 if blkkin_upstream else 2 }}"
    local_pools:
      - {name: rbd}
      - {name: rbd-stock, root: stock}
      - {name: rbd-upstream, root: upstream}
    local_devices:
      - {path: /srv/osds/patched, size: 2G, id: "{{ local_number }}"}
      - {path: /srv/osds/stock, size: 2G, id: "{{ local_number + 3 }}", build: stock}
      - {path: /srv/osds/upstream, size: 2G, id: "{{ local_number + 10 }}", build: upstream}
    ceph_settings:
      global:
        osd_pool_default_pg_autoscale_mode: "off"
        osd_pool_default_pg_num: 8
        mon_allow_pool_delete: true
        mon_allow_pool_size_one: true
        mon_data_avail_warn: 1
        mon_data_avail_crit: 0
        paxos_propose_interval: 0.1
        mgr_stats_period: 2
        mgr_initial_modules: ""
      mgr:
        # All that are optional. Loading them costs time and memory.
        mgr_disabled_modules: >-
          alerts,influx,insights,iostat,localpool,mirroring,nfs,osd_perf_query,osd_support,
          prometheus,restful,selftest,snap_schedule,stats,telegraf,test_orchestrator,zabbix
      osd:
        osd_mclock_skip_benchmark: true
        osd_mclock_max_capacity_iops_hdd: 21500
        osd_mclock_max_sequential_bandwidth_hdd: 1200M
        osd_op_num_shards: 2
        bdev_aio_max_queue_depth: 128
        osd_op_num_threads_per_shard: 2
        # A write costs more once its PG's log is being trimmed. Short logs bring all pools
        # to that state within seconds, so that their past does not decide a benchmark.
        osd_target_pg_log_entries_per_osd: 0
        osd_pg_log_dups_tracked: 250
        # A file counts as a rotating disk, whose small writes are all deferred.
        bluestore_debug_enforce_settings: ssd
        bluestore_cache_autotune: false
        bluestore_cache_size: 192M
        bluestore_rocksdb_options_annex: max_total_wal_size=134217728
        # Best fit reuses freed blocks, so a device takes little more memory than its data.
        bluestore_avl_alloc_bf_free_pct: 100
      # A root of their own keeps every other pool on the patched OSDs.
      osd.3: {crush_location: root=stock host=node1-stock}
      osd.4: {crush_location: root=stock host=node2-stock}
      osd.5: {crush_location: root=stock host=node3-stock}
      osd.10: {crush_location: root=upstream host=node1-upstream}
      osd.11: {crush_location: root=upstream host=node2-upstream}
      osd.12: {crush_location: root=upstream host=node3-upstream}
  children:
    clients:
      hosts:
        client:
    collector:
      hosts:
        client:
    monitors:
      hosts:
        node1:
        node2:
        node3:
    osds:
      hosts:
        node1: {local_number: 0}
        node2: {local_number: 1}
        node3: {local_number: 2}
