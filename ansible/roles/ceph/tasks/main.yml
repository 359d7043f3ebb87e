---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ ceph_debian_packages }}"

- name: Read the cluster's id and keys
  ansible.builtin.script:
    cmd: identity.sh
  delegate_to: "{{ groups.monitors[0] }}"
  run_once: true  # noqa: run-once[task]
  register: ceph_identity
  changed_when: false
  check_mode: false
  no_log: true

- name: Write ceph.conf
  ansible.builtin.template:
    src: ceph.conf.j2
    dest: /etc/ceph/ceph.conf
    mode: "0644"

- name: Write the administrator's key
  ansible.builtin.copy:
    content: |
      [client.admin]
      key = {{ ceph_identity.stdout_lines[1] }}
    dest: /etc/ceph/ceph.client.admin.keyring
    mode: "0600"
  diff: false
