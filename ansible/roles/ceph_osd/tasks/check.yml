---
- name: Check that the host has devices
  ansible.builtin.assert:
    that:
      - ceph_osd_specs | length > 0
      - ceph_osd_specs | map(attribute='path') | unique | length == ceph_osd_given | length
      - ceph_osd_specs | map(attribute='path') | reject('match', '/') | length == 0
    fail_msg: >-
      ceph_osd_devices must name this host's devices, each once and by its whole path.
      It is {{ ceph_osd_devices | to_json }}.
    quiet: true

- name: Check that the devices are empty
  ansible.builtin.script:
    cmd: check-device.sh {{ item.path | quote }} {{ item.size | default('') | quote }}
  loop: "{{ ceph_osd_specs }}"
  changed_when: false
  check_mode: false
