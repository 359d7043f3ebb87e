---
- name: Make the daemons' user
  ansible.builtin.user:
    name: archipelago
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin

- name: Make the folders
  ansible.builtin.script:
    cmd: >-
      folders.sh {{ archipelago_directory | quote }}
      {{ archipelago_on_files | map(attribute='name') | map('quote') | join(' ') }}
  register: archipelago_folders
  changed_when: archipelago_folders.stdout | trim != ''

- name: Make the pools and the key
  ansible.builtin.script:
    cmd: pools.py {{ archipelago_on_rados | to_json | quote }} {{ archipelago_pg_num | to_json | quote }}
  throttle: 1
  register: archipelago_pools
  changed_when: archipelago_pools.stdout | trim != ''
  when: archipelago_on_rados | length > 0

- name: Write the configuration
  ansible.builtin.template:
    src: archipelago.{{ item.1 }}.j2
    dest: /etc/archipelago/{{ item.0.name }}.{{ item.1 }}
    mode: "0644"
  loop: "{{ archipelago_chosen | product(['conf', 'env']) }}"
  loop_control:
    label: "{{ item.0.name }}.{{ item.1 }}"

- name: Write the units
  ansible.builtin.template:
    src: unit.j2
    dest: /etc/systemd/system/blkkin-archipelago-{{ item }}@.service
    mode: "0644"
  loop: "{{ archipelago_roles }}"

- name: Start the daemons
  ansible.builtin.include_role:
    name: service
    tasks_from: start
  vars:
    service_name: blkkin-archipelago-{{ item.1 }}@{{ item.0.name }}
    service_unit_file: /etc/systemd/system/blkkin-archipelago-{{ item.1 }}@.service
    service_inputs:
      - /etc/archipelago/{{ item.0.name }}.conf
      - /etc/archipelago/{{ item.0.name }}.env
      # A radosd that started before the patched librados came has Debian's.
      - "{{ '/opt/blkkin/ceph/lib' if 'blkkin-ceph' in packages_installed else '' }}"
  loop: "{{ archipelago_chosen | selectattr('started') | product(archipelago_roles) }}"
  loop_control:
    label: "{{ item.0.name }} {{ item.1 }}"
