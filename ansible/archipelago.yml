---
# Part of site.yml.

- name: Set up Archipelago
  hosts: clients
  become: true
  gather_facts: false
  any_errors_fatal: true
  roles:
    - role: archipelago
      when: blkkin_archipelago | bool and 'blkkin-archipelago' in packages_installed
