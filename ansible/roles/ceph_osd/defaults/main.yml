---
ceph_osd_debian_packages: [ceph-osd]

# This host's devices: a list, or text with commas between them. Each must be empty.
# An item of the list is a path, or a mapping with these keys:
#   path    The device
#   build   patched (the default) or stock. Later changes go through switch.yml.
#           upstream is for the benchmark's mode of that name, and needs blkkin_upstream
#   id      The OSD's number. Without one, Ceph chooses
#   size    Makes the path a file of this size, such as 2G
ceph_osd_devices: []
