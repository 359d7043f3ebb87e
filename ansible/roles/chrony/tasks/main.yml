---
# Debian starts it, with its own time servers.
- name: Install chrony
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ chrony_debian_packages }}"
