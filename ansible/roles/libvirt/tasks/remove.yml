---
- name: Remove the AppArmor rules for VMs
  ansible.builtin.shell:
    cmd: >-
      cd /etc/apparmor.d/abstractions && rm libvirt-qemu.d/blkkin &&
      rmdir --ignore-fail-on-non-empty libvirt-qemu.d
    removes: /etc/apparmor.d/abstractions/libvirt-qemu.d/blkkin

- name: Remove the rule for libvirtd
  ansible.builtin.lineinfile:
    path: /etc/apparmor.d/local/usr.sbin.libvirtd
    regexp: ^/opt/blkkin/
    state: absent

- name: Reload libvirtd's profile
  ansible.builtin.script:
    cmd: reload-profile.sh
  changed_when: false
