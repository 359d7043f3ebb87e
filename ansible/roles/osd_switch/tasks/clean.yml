---
- name: Read the epoch in which it came up
  ansible.builtin.command:
    argv: "{{ osd_switch_ceph + ['osd', 'info', osd_switch_id] }}"
  delegate_to: "{{ osd_switch_admin_host }}"
  register: osd_switch_after
  changed_when: false

# Figures from before the restart would call them clean too early.
- name: Wait until its placement groups are clean again
  ansible.builtin.command:
    argv: "{{ osd_switch_ceph + ['pg', 'ls-by-osd', osd_switch_id] }}"
  delegate_to: "{{ osd_switch_admin_host }}"
  register: osd_switch_groups
  until: >-
    osd_switch_groups.rc == 0
    and osd_switch_stats | rejectattr('state', 'search', 'active[+]clean') | length == 0
    and osd_switch_stats | rejectattr('reported_epoch', 'ge', osd_switch_up | int) | length == 0
  retries: "{{ osd_switch_health_seconds | int // 2 }}"
  delay: 2
  when: osd_switch_was_up | bool
  changed_when: false
  vars:
    osd_switch_stats: "{{ (osd_switch_groups.stdout | from_json).pg_stats | default([]) }}"
    osd_switch_up: "{{ (osd_switch_after.stdout | from_json).up_from }}"
