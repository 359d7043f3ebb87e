---
# Sets up tracing on every host and, unless blkkin_ceph is false, a Ceph cluster.

- name: Check the hosts
  hosts: all
  become: true
  gather_facts: false
  # `blkkin doctor` runs only this play, and wants to hear about every host.
  any_errors_fatal: "{{ 'preflight' not in ansible_run_tags }}"
  roles:
    - role: survey
      tags: always
    - role: preflight
      tags: preflight

- name: Set up tracing
  hosts: all
  become: true
  gather_facts: false
  any_errors_fatal: true
  roles:
    - role: packages
      tags: packages
    - role: tools
    - role: lttng
    - role: kernel
      when: "'blkkin-kernel' in packages_installed"
    - role: libvirt
      when: "'clients' in group_names and 'libvirt-daemon-driver-qemu' in survey_facts.packages"
    - role: credentials
    - role: zipkin
      when: "'collector' in group_names and not blkkin_zipkin_url"
    - role: collector
      when: "'collector' in group_names and 'blkkin-collector' in packages_installed"
      tags: collector
    - role: agent
      when: "'blkkin-collector' in packages_installed"

- name: Set up Ceph
  hosts: monitors:osds:clients
  become: true
  gather_facts: false
  any_errors_fatal: true
  roles:
    - role: chrony
      when: blkkin_ceph | bool and not survey_facts.in_container
    - role: ceph
      when: blkkin_ceph | bool
    - role: ceph_monitor
      when: blkkin_ceph | bool and 'monitors' in group_names
    - role: ceph_manager
      when: blkkin_ceph | bool and inventory_hostname in ceph_manager_hosts
    - role: ceph_osd
      when: blkkin_ceph | bool and 'osds' in group_names
    - role: ceph_pools
      when: blkkin_ceph | bool and inventory_hostname == groups.monitors[0]

- name: Set up Archipelago
  ansible.builtin.import_playbook: archipelago.yml

- name: Check that traces can arrive
  hosts: collector
  become: true
  gather_facts: false
  roles:
    - role: pipeline_check

- name: Restart patched OSDs whose packages have changed
  hosts: osds
  become: true
  gather_facts: false
  any_errors_fatal: true
  serial: "{{ osd_switch_hosts_at_once | default(1) }}"
  roles:
    - role: osd_switch
      when: blkkin_ceph | bool
      tags: packages
