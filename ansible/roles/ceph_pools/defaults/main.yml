---
# Each has a name, and may have pg_num and the CRUSH root that holds its OSDs.
ceph_pools_wanted:
  - name: rbd
ceph_pools_pg_num: 32
ceph_pools_wait_seconds: 600
