---
preflight_system: debian 13
preflight_architecture: "{{ lookup('ansible.builtin.pipe', 'dpkg --print-architecture') }}"
preflight_ceph_version: >-
  {{ lookup('ansible.builtin.file', role_path ~ '/../../../patches/rados/upstream.toml')
     | regex_search('[0-9]+[.][0-9]+[.][0-9]+') }}

# The start of the name of the unit that may listen on each port.
preflight_ports: >-
  {{ {5342: 'blkkin-', 5343: 'blkkin-', 5344: 'blkkin-'}
     | combine({blkkin_collector_port | int: 'blkkin-', blkkin_prometheus_port | int: 'blkkin-'}
               if 'collector' in group_names else {})
     | combine({blkkin_zipkin_port | int: 'blkkin-'}
               if 'collector' in group_names and not blkkin_zipkin_url else {})
     | combine({3300: 'ceph-mon@', 6789: 'ceph-mon@'}
               if 'monitors' in group_names and blkkin_ceph | bool else {}) }}
preflight_port_settings: >-
  {{ {blkkin_zipkin_port | int: 'blkkin_zipkin_port',
      blkkin_collector_port | int: 'blkkin_collector_port',
      blkkin_prometheus_port | int: 'blkkin_prometheus_port'} }}
