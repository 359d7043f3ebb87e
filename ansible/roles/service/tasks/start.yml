---
- name: Start {{ service_name }}
  ansible.builtin.script:
    cmd: >-
      start.sh {{ ([service_name, service_unit_file] + service_inputs) | select | map('quote') | join(' ') }}
  register: service_started
  changed_when: service_started.stdout | trim != ''
