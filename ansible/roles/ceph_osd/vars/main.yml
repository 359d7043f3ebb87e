---
ceph_osd_given: >-
  {{ ceph_osd_devices.split(',') | map('trim') | select if ceph_osd_devices is string
     else ceph_osd_devices }}
ceph_osd_specs: >-
  {{ ceph_osd_given | select('mapping')
     + dict(ceph_osd_given | select('string') | zip(ceph_osd_given)) | dict2items(key_name='path') }}
