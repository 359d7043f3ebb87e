---
tools_debian_packages: [rsync]

# For hosts in the group clients.
tools_client_debian_packages:
  - babeltrace2
  - bc  # For arithmetic in fio job files
  - curl
  - fio
  - fuse3
  - libnbd-bin
  - python3-libnbd
  - python3-rados
  - python3-rbd
  - qemu-block-extra
  - qemu-system-common
  - qemu-system-x86
  - qemu-utils
