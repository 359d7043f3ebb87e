---
- name: Start the collector
  ansible.builtin.import_role:
    name: service
  vars:
    service_name: blkkin-collector
    service_description: BlkKin collector
    service_command: >-
      {{ ['/opt/blkkin/bin/blkkin-collector', 'serve',
          '--listen', survey_address ~ ':' ~ blkkin_collector_port,
          '--zipkin', blkkin_zipkin_url or 'http://' ~ survey_address ~ ':' ~ blkkin_zipkin_port,
          '--prometheus', survey_address ~ ':' ~ blkkin_prometheus_port,
          '--store-size', collector_store_size, '--store-age', collector_store_age]
         + (['--otlp', collector_otlp_url] if collector_otlp_url else [])
         + collector_options }}
    service_settings:
      - StateDirectory=blkkin/collector blkkin/store blkkin/recordings
      - RuntimeDirectory=blkkin-collector
    service_inputs: [/etc/blkkin/ca.crt, /etc/blkkin/tls]
