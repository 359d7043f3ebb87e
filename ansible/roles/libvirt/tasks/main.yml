---
- name: Install blkkin-migrate, and the AppArmor rules for VMs
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode }}"
    directory_mode: "0755"
  loop:
    - {src: blkkin-migrate, dest: /usr/local/sbin/, mode: "0755"}
    - {src: blkkin, dest: /etc/apparmor.d/abstractions/libvirt-qemu.d/, mode: "0644"}

# It runs the program by itself, to learn what it can do.
- name: Let libvirtd start the patched QEMU
  ansible.builtin.lineinfile:
    path: /etc/apparmor.d/local/usr.sbin.libvirtd
    line: "/opt/blkkin/qemu/bin/qemu-system-x86_64 PUx,"
    create: true
    mode: "0644"

# Always, since an earlier run may have been interrupted just before. libvirtd keeps running.
- name: Reload libvirtd's profile
  ansible.builtin.script:
    cmd: reload-profile.sh
  changed_when: false
