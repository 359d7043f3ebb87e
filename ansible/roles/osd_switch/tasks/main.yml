---
- name: Find the OSDs that must restart
  ansible.builtin.script:
    cmd: blkkin-osd-build pending {{ osd_switch_build | quote }}
  register: osd_switch_found
  changed_when: false
  check_mode: false

- name: Restart them
  when: osd_switch_pending | length > 0
  vars:
    osd_switch_pending: >-
      {{ osd_switch_plan | default(osd_switch_found.stdout_lines) | select('in', osd_switch_found.stdout_lines) }}
  block:
    - name: Name them
      ansible.builtin.debug:
        msg: "To restart: {{ osd_switch_pending | map('regex_replace', '^', 'osd.') | join(', ') }}"
      changed_when: ansible_check_mode

    - name: Restart them together
      ansible.builtin.script:
        cmd: blkkin-osd-build restart {{ osd_switch_start_seconds | int }} {{ osd_switch_pending | join(' ') }}
      when: not osd_switch_rolling | bool

    - name: Restart them one at a time
      ansible.builtin.include_tasks:
        file: one.yml
        apply:
          tags: packages
      loop: "{{ osd_switch_pending }}"
      loop_control:
        loop_var: osd_switch_id
      when: osd_switch_rolling | bool and not ansible_check_mode
