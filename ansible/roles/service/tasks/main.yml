---
- name: Write the unit {{ service_name }}
  ansible.builtin.template:
    src: unit.j2
    dest: /etc/systemd/system/{{ service_name }}.service
    mode: "0644"

- name: Start it
  ansible.builtin.import_tasks: start.yml
  vars:
    service_unit_file: /etc/systemd/system/{{ service_name }}.service
