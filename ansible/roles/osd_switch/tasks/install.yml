---
- name: Install blkkin-osd-build
  ansible.builtin.copy:
    src: blkkin-osd-build
    dest: /usr/local/sbin/
    mode: "0755"
