---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: >-
      {{ tools_debian_packages + (tools_client_debian_packages if 'clients' in group_names else []) }}

- name: Install blkkin-patched
  ansible.builtin.copy:
    src: blkkin-patched
    dest: /usr/local/bin/
    mode: "0755"

- name: Link the programs that it wraps
  ansible.builtin.shell:
    cmd: >-
      mkdir -p -m 755 /usr/local/lib/blkkin /usr/local/lib/blkkin/path &&
      for name in fio python3 ceph rados rbd;
      do ln -sf /usr/local/bin/blkkin-patched /usr/local/lib/blkkin/path/$name; done
    creates: /usr/local/lib/blkkin/path/rbd
