---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ ceph_manager_debian_packages }}"

# In Debian 13 none of the manager's Python modules loads, because bcrypt refuses to run in a
# subinterpreter. Nothing here uses them, so that warning is muted.
- name: Create the manager
  ansible.builtin.shell:
    cmd: |
      set -eu
      install -d -m 700 -o ceph -g ceph "$DATA"
      ceph --connect-timeout 120 auth get-or-create "mgr.$NAME" \
          mon 'allow profile mgr' osd 'allow *' mds 'allow *' -o "$DATA/new"
      ceph health mute MGR_MODULE_DEPENDENCY --sticky
      mv "$DATA/new" "$DATA/keyring"
    creates: /var/lib/ceph/mgr/ceph-{{ inventory_hostname }}/keyring
  environment:
    NAME: "{{ inventory_hostname }}"
    DATA: /var/lib/ceph/mgr/ceph-{{ inventory_hostname }}

- name: Start the manager
  ansible.builtin.import_role:
    name: service
    tasks_from: start
  vars:
    service_name: ceph-mgr@{{ inventory_hostname }}
