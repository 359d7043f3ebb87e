---
# patched or stock. Without one, each OSD keeps its build and restarts only if that has changed.
osd_switch_build: ""

# False restarts a host's OSDs together, without asking or waiting. I/O then pauses.
osd_switch_rolling: true

# A host with an administrator's key, and the options that `ceph` needs there.
osd_switch_admin_host: "{{ groups.monitors[0] }}"
osd_switch_ceph_options: []

osd_switch_start_seconds: 600
osd_switch_health_seconds: 3600
