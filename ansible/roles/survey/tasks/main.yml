---
- name: Survey the host
  ansible.builtin.script:
    cmd: survey.py {{ blkkin_network | quote if blkkin_network else '' }}
    executable: "{{ ansible_python_interpreter }}"
  register: survey_output
  changed_when: false
  check_mode: false

- name: Keep the findings
  ansible.builtin.set_fact:
    survey_facts: "{{ survey_found }}"
    survey_address: >-
      {{ ansible_host if ansible_host in survey_found.addresses
         else survey_found.addresses | first | default('') }}
  vars:
    survey_found: "{{ survey_output.stdout_lines | last | from_json }}"
