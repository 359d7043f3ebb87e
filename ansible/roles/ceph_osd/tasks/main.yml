---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ ceph_osd_debian_packages }}"

- name: Install blkkin-osd-build
  ansible.builtin.import_role:
    name: osd_switch
    tasks_from: install

- name: Let the OSDs open their devices
  ansible.builtin.copy:
    src: blkkin-device.conf
    dest: /etc/systemd/system/ceph-osd@.service.d/
    mode: "0644"
    directory_mode: "0755"

- name: Create and start the OSDs
  ansible.builtin.script:
    cmd: >-
      create.sh {{ item.path | quote }} {{ item.size | default('') | quote }}
      {{ item.id | default('') | quote }} {{ item.build | default('patched') | quote }}
      {{ [ceph_identity.stdout_lines[0], inventory_hostname, item.path] | join(' ') | to_uuid }}
  loop: "{{ ceph_osd_specs }}"
  register: ceph_osd_created
  changed_when: "'started' in ceph_osd_created.stdout"
