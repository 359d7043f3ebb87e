---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ ceph_monitor_debian_packages }}"

# The script holds keys, so it goes through standard input.
- name: Create the monitor
  ansible.builtin.command:
    cmd: sh
    stdin: "{{ lookup('ansible.builtin.template', 'create.sh.j2') }}"
    creates: /var/lib/ceph/mon/ceph-{{ inventory_hostname }}

- name: Start the monitor
  ansible.builtin.import_role:
    name: service
    tasks_from: start
  vars:
    service_name: ceph-mon@{{ inventory_hostname }}
