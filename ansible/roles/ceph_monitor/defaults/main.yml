---
ceph_monitor_debian_packages: [ceph-mon]
