---
- name: Wait for Zipkin
  ansible.builtin.uri:
    url: http://{{ survey_address }}:{{ blkkin_zipkin_port }}/health
    use_proxy: false
  register: pipeline_check_zipkin
  until: pipeline_check_zipkin.status == 200
  retries: 120
  delay: 1
  when: not blkkin_zipkin_url

- name: Wait until every agent reaches the collector
  ansible.builtin.command:
    argv: >-
      {{ ['/opt/blkkin/bin/blkkin-collector', 'drain', '--timeout=10s']
         + query('ansible.builtin.inventory_hostnames', ansible_limit | default('all'))
           | map('regex_replace', '^', '--agent=') }}
  register: pipeline_check_agents
  until: pipeline_check_agents.rc == 0
  retries: 10
  delay: 1
  when: "'blkkin-collector' in packages_installed"
  changed_when: false
