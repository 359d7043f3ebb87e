---
- name: Keep the reason
  ansible.builtin.set_fact:
    osd_switch_failure: "{{ ansible_failed_result.stderr | default('') }}"

- name: Put it back on stock
  ansible.builtin.command:
    argv: [blkkin-osd-build, revert, "{{ osd_switch_start_seconds }}", "{{ osd_switch_id }}"]
  changed_when: true
