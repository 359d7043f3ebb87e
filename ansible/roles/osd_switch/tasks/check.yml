---
- name: Check the build's name
  ansible.builtin.assert:
    that: build | default('') in ['patched', 'stock']
    fail_msg: Give -e build=patched or -e build=stock.
    quiet: true

- name: Check the limit
  ansible.builtin.assert:
    that: osd_limit | default(1) | string is match('[1-9][0-9]*$')
    fail_msg: osd_limit must be a number of OSDs, such as 1.
    quiet: true

- name: Check the packages and the units
  ansible.builtin.script:
    cmd: blkkin-osd-build check
  when: build == 'patched'
  changed_when: false
  check_mode: false

- name: List the OSDs
  ansible.builtin.script:
    cmd: blkkin-osd-build list
  register: osd_switch_list
  changed_when: false
  check_mode: false

- name: Find those that must restart
  ansible.builtin.script:
    cmd: blkkin-osd-build pending {{ build }}
  register: osd_switch_found
  changed_when: false
  check_mode: false

- name: Plan the switch
  run_once: true  # noqa: run-once[task]
  vars:
    osd_switch_hosts: "{{ ansible_play_hosts | map('extract', hostvars) }}"
    osd_switch_rows: >-
      {{ osd_switch_hosts | map(attribute='osd_switch_list.stdout_lines') | flatten | map('split') }}
    osd_switch_known: "{{ osd_switch_rows | map('first') }}"
  block:
    - name: Check that the named OSDs exist
      ansible.builtin.assert:
        that: osd_switch_only is subset(osd_switch_known) and (osd_switch_only | length > 0 or osd_ids is undefined)
        fail_msg: osd_ids must be some of {{ osd_switch_known | join(',') }}.
        quiet: true

    - name: Read the CRUSH tree
      ansible.builtin.command:
        argv: "{{ osd_switch_ceph + ['osd', 'tree'] }}"
      delegate_to: "{{ osd_switch_admin_host }}"
      when: osd_switch_known | length > 0
      register: osd_switch_tree
      changed_when: false
      check_mode: false

    # An interrupted switch may have left its OSD down, so that goes first. The tree is listed
    # depth first, so one failure domain is through before the next begins.
    - name: Put the OSDs in order
      ansible.builtin.set_fact:
        osd_switch_plan: "{{ osd_switch_all[: osd_limit | default(osd_switch_all | length) | int] }}"
      vars:
        osd_switch_all: >-
          {{ (osd_switch_rows | selectattr(3, 'eq', 'open') | map('first') | list
              + (osd_switch_tree.stdout | default('{"nodes": []}') | from_json).nodes
                | map(attribute='id') | map('string') | list
              + osd_switch_known)
             | unique | select('in', osd_switch_only or osd_switch_known)
             | select('in', osd_switch_hosts | map(attribute='osd_switch_found.stdout_lines') | flatten)
             | list }}

    - name: Put their hosts in that order
      ansible.builtin.add_host:
        name: >-
          {{ (osd_switch_hosts | selectattr('osd_switch_found.stdout_lines', 'contains', item)
              | first).inventory_hostname }}
        groups: osds_to_switch
      loop: "{{ osd_switch_plan }}"
      changed_when: false

- name: Install blkkin-osd-build
  ansible.builtin.import_tasks: install.yml
