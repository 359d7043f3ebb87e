---
- name: Check the build's name
  ansible.builtin.assert:
    that: build | default('') in ['patched', 'stock']
    fail_msg: Give -e build=patched or -e build=stock.
    quiet: true

- name: Read the versions of both builds
  ansible.builtin.command:
    argv: ["{{ item }}/ceph-osd", --version]
  loop: [/usr/bin, /opt/blkkin/ceph/bin]
  register: osd_switch_versions
  when: build == 'patched'
  changed_when: false
  failed_when: false
  check_mode: false

- name: Check that they are the same release
  ansible.builtin.assert:
    that: osd_switch_releases[0] == osd_switch_releases[1] != 'none'
    fail_msg: >-
      The stock ceph-osd is version {{ osd_switch_releases[0] }} and the patched one is
      {{ osd_switch_releases[1] }}. Build the same release, and install it with site.yml.
    quiet: true
  when: build == 'patched'
  vars:
    osd_switch_releases: >-
      {{ osd_switch_versions.results | map(attribute='stdout', default='')
         | map('regex_search', '[0-9]+[.][0-9]+[.][0-9]+') | map('default', 'none', true) }}

- name: Install blkkin-osd-build
  ansible.builtin.import_tasks: install.yml

- name: List the OSDs
  ansible.builtin.script:
    cmd: blkkin-osd-build list
  register: osd_switch_list
  changed_when: false
  check_mode: false

- name: Check that the named OSDs exist
  ansible.builtin.assert:
    that: osd_switch_only is subset(osd_switch_known) and (osd_switch_only | length > 0 or osd_ids is undefined)
    fail_msg: osd_ids must be some of {{ osd_switch_known | join(',') }}.
    quiet: true
  run_once: true  # noqa: run-once[task]
  vars:
    osd_switch_known: >-
      {{ ansible_play_hosts | map('extract', hostvars, ['osd_switch_list', 'stdout_lines'])
         | flatten | map('split') | map('first') }}
