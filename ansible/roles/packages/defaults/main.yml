---
# Where `blkkin build` leaves them, on the machine that runs Ansible.
packages_folder: "{{ blkkin_cache }}/packages"

# A host in the group clients gets every package. Others get these.
packages_for_servers: [libblkkin, blkkin-collector, blkkin-kernel, blkkin-ceph]
packages_all: "{{ 'clients' in group_names }}"
