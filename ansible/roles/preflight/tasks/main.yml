---
- name: Check that the host can take part
  ansible.builtin.fail:
    msg: "{{ preflight_problems }}"
  when: preflight_problems != ''
  vars:
    preflight_problems: "{{ (lookup('ansible.builtin.template', 'problems.j2') or '') | trim }}"

- name: Check that the OSDs' devices are empty
  ansible.builtin.import_role:
    name: ceph_osd
    tasks_from: check
  when: blkkin_ceph | bool and 'osds' in group_names
