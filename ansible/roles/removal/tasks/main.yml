---
- name: Check that only our own services run our code
  ansible.builtin.script:
    cmd: check-unused.sh
  changed_when: false

- name: Remove the AppArmor rules
  ansible.builtin.import_role:
    name: libvirt
    tasks_from: remove

- name: Remove the services, packages and files
  ansible.builtin.script:
    cmd: remove.sh {{ 'keep' if removal_keep_traces | bool else 'delete' }}
