---
- name: Make the user of the tracing services
  ansible.builtin.user:
    name: blkkin
    uid: "{{ account_uid or omit }}"
    system: true
    home: /var/lib/blkkin
    create_home: false
    shell: /usr/sbin/nologin
