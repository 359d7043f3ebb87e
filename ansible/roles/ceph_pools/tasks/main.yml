---
- name: Create the pools, and wait until they are clean
  ansible.builtin.script:
    cmd: >-
      pools.py {{ ceph_pools_wanted | to_json | quote }} {{ ceph_pools_pg_num | int }}
      {{ ceph_pools_wait_seconds | int }}
  register: ceph_pools_created
  changed_when: "'created' in ceph_pools_created.stdout"
