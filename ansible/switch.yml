---
# Moves OSDs to the patched or the stock ceph-osd, one at a time, on the same data:
#   ansible-playbook -i INVENTORY ansible/switch.yml -e build=patched
# Add --check to see what would restart, -e osd_limit=1 to stop after one OSD, or
# -e osd_ids=0,3 to move only those.

- name: Check that the OSDs can be switched
  hosts: osds
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Check the request and the packages
      ansible.builtin.import_role:
        name: osd_switch
        tasks_from: check

- name: Switch the OSDs
  hosts: osds_to_switch
  become: true
  gather_facts: false
  any_errors_fatal: true
  serial: 1
  roles:
    - role: osd_switch
      vars:
        osd_switch_build: "{{ build }}"
        osd_switch_rolling: true
