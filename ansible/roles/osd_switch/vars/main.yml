---
osd_switch_ceph: "{{ ['ceph', '--connect-timeout', '60', '--format', 'json'] + osd_switch_ceph_options }}"
osd_switch_only: "{{ osd_ids | default('') | string | regex_findall('[0-9]+') }}"
osd_switch_was_up: "{{ 'up' in osd_switch_note.stdout | from_json }}"
