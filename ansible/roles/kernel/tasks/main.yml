---
- name: Install the service and its switch
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode }}"
  loop:
    - {src: blkkin-kernel.service, dest: /etc/systemd/system/, mode: "0644"}
    - {src: blkkin-kernel-control, dest: /usr/local/sbin/, mode: "0755"}
