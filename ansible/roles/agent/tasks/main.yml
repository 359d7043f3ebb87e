---
- name: Start the agent
  ansible.builtin.import_role:
    name: service
  vars:
    service_name: blkkin-agent
    service_description: BlkKin agent
    service_after: [lttng-sessiond.service, blkkin-relayd.service]
    service_command: >-
      {{ ['/opt/blkkin/bin/blkkin-collector', 'agent', '--name', inventory_hostname, '--collector',
          hostvars[groups.collector[0]].survey_address ~ ':' ~ blkkin_collector_port]
         + agent_options }}
    service_settings:
      - SupplementaryGroups=tracing
      - StateDirectory=blkkin/agent blkkin/relay
    service_inputs: [/etc/blkkin/ca.crt, /etc/blkkin/tls]
