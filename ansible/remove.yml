---
# Puts every OSD back on stock and takes BlkKin off every host. Ceph and its data stay.
# So do the stored traces, unless you add -e removal_keep_traces=false.

- name: Check that BlkKin can be removed
  hosts: all
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Check that no VM needs it
      ansible.builtin.import_role:
        name: removal
        tasks_from: check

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
