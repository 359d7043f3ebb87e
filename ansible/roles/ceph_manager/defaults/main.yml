---
ceph_manager_debian_packages: [ceph-mgr]
ceph_manager_hosts: "{{ groups.monitors[:2] }}"
