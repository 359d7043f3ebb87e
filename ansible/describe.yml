---
# Tells the `blkkin` command how to reach each host. It connects to none.

- name: Describe the hosts
  hosts: all
  gather_facts: false
  roles:
    - role: blkkin
  tasks:
    - name: Describe the host
      ansible.builtin.debug:
        msg:
          address: "{{ ansible_host }}"
          groups: "{{ group_names }}"
          user: "{{ own.ansible_user | default(own.ansible_ssh_user) | default('') }}"
          port: "{{ own.ansible_port | default(own.ansible_ssh_port) | default('') }}"
          key: "{{ own.ansible_ssh_private_key_file | default(own.ansible_private_key_file) | default('') }}"
          ssh_arguments: >-
            {{ own.ansible_ssh_args | default('') }} {{ own.ansible_ssh_common_args | default('') }}
            {{ own.ansible_ssh_extra_args | default('') }}
          zipkin_url: "{{ blkkin_zipkin_url or 'http://' ~ ansible_host ~ ':' ~ blkkin_zipkin_port }}"
      vars:
        own: "{{ hostvars[inventory_hostname] }}"
