---
- name: Wait until the cluster can do without osd.{{ osd_switch_id }}
  ansible.builtin.command:
    argv: "{{ osd_switch_ceph + ['osd', 'ok-to-stop', osd_switch_id] }}"
  delegate_to: "{{ osd_switch_admin_host }}"
  register: osd_switch_safe
  until: osd_switch_safe.rc == 0
  retries: "{{ osd_switch_health_seconds | int // 2 }}"
  delay: 2
  changed_when: false

- name: Read its flags
  ansible.builtin.command:
    argv: "{{ osd_switch_ceph + ['osd', 'info', osd_switch_id] }}"
  delegate_to: "{{ osd_switch_admin_host }}"
  register: osd_switch_before
  changed_when: false

# A run that follows an interrupted one finds this note, and finishes the job.
- name: Note how it was before the switch
  ansible.builtin.shell:
    cmd: |
      set -eu
      mkdir -p /var/lib/blkkin/switching
      cd /var/lib/blkkin/switching
      [ -s {{ osd_switch_id }} ] || cat >{{ osd_switch_id }}
      cat {{ osd_switch_id }}
    stdin: "{{ (osd_switch_before.stdout | from_json).state | to_json }}"
  register: osd_switch_note
  changed_when: true

- name: Keep its data in place while it is down
  ansible.builtin.command:
    argv: "{{ osd_switch_ceph + ['osd', 'add-noout', osd_switch_id] }}"
  delegate_to: "{{ osd_switch_admin_host }}"
  changed_when: true

- name: Restart it
  block:
    - name: Select its build
      ansible.builtin.command:
        argv: [blkkin-osd-build, select, "{{ osd_switch_id }}", "{{ osd_switch_build }}"]
      when: osd_switch_build != ''
      changed_when: true

    - name: Restart osd.{{ osd_switch_id }}
      ansible.builtin.command:
        argv: [blkkin-osd-build, restart, "{{ osd_switch_start_seconds }}", "{{ osd_switch_id }}"]
      when: osd_switch_was_up | bool
      changed_when: true
  rescue:
    - name: Give up on it
      ansible.builtin.import_tasks: revert.yml

- name: Let it catch up
  ansible.builtin.import_tasks: clean.yml

# One that crashes under load has no placement groups left to wait for.
- name: Check that it has lasted
  block:
    - name: Check that it still runs
      ansible.builtin.command:
        argv: [blkkin-osd-build, verify, "{{ osd_switch_id }}"]
      when: osd_switch_was_up | bool
      changed_when: false
  rescue:
    - name: Give up on it
      ansible.builtin.import_tasks: revert.yml

    - name: Let it catch up on stock
      ansible.builtin.import_tasks: clean.yml

- name: Restore its flags
  ansible.builtin.command:
    argv: "{{ osd_switch_ceph + ['osd', 'rm-noout', osd_switch_id] }}"
  delegate_to: "{{ osd_switch_admin_host }}"
  when: "'noout' not in osd_switch_note.stdout | from_json"
  changed_when: true

- name: Remove the note
  ansible.builtin.file:
    path: /var/lib/blkkin/switching/{{ osd_switch_id }}
    state: absent

- name: Stop at an OSD that failed
  ansible.builtin.fail:
    msg: >-
      osd.{{ osd_switch_id }} failed and is back on stock. No further OSD was touched.
      {{ osd_switch_failure }}
  when: osd_switch_failure is defined
