---
- name: Check that only OSDs and our own services run our code
  ansible.builtin.script:
    cmd: check-unused.sh ceph-osd@
  changed_when: false
  check_mode: false
