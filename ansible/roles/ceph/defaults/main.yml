---
ceph_debian_packages: [ceph-common]

# A subnet for replication. Without one it shares blkkin_network.
ceph_cluster_network: ""

# Further lines for ceph.conf, as {section: {option: value}}.
ceph_settings: {}
