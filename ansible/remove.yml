---
# Puts every OSD back on stock and takes BlkKin off every host. Ceph and its data stay.
# So do the stored traces, unless you add -e removal_keep_traces=false.

- name: Put the OSDs back on stock
  ansible.builtin.import_playbook: switch.yml
  vars:
    build: stock

- name: Remove BlkKin
  hosts: all
  become: true
  gather_facts: false
  any_errors_fatal: true
  roles:
    - role: removal
