---
preflight_system: debian 13

# The start of the name of the unit that may listen on each port.
preflight_ports: >-
  {{ {5342: 'blkkin-', 5343: 'blkkin-', 5344: 'blkkin-'}
     | combine({blkkin_collector_port | int: 'blkkin-'} if 'collector' in group_names else {})
     | combine({blkkin_zipkin_port | int: 'blkkin-'}
               if 'collector' in group_names and not blkkin_zipkin_url else {})
     | combine({3300: 'ceph-mon@', 6789: 'ceph-mon@'}
               if 'monitors' in group_names and blkkin_ceph | bool else {}) }}
