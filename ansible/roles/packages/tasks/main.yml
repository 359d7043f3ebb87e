---
- name: List the built packages
  ansible.builtin.set_fact:
    packages_built: >-
      {{ dict(packages_listing | regex_findall('(\S+)\s(\S+)')) }}
  run_once: true  # noqa: run-once[task]
  vars:
    packages_listing: >-
      {{ lookup('ansible.builtin.pipe', 'for file in ' ~ packages_folder | quote ~ '/*.deb;
                do [ ! -e "$file" ] || dpkg-deb --show "$file"; done') }}

- name: Choose this host's packages
  ansible.builtin.set_fact:
    packages_installed: "{{ survey_facts.packages | list | union(packages_chosen) }}"
    packages_outdated: >-
      {{ packages_built | items | reject('in', survey_facts.packages | items | list)
         | map('first') | select('in', packages_chosen) | list }}
  vars:
    packages_chosen: >-
      {{ packages_built | select('in', packages_built if packages_all | bool else packages_for_servers)
         | reject('eq', 'blkkin-ceph-upstream') | list
         + ['blkkin-ceph-upstream'] * (blkkin_upstream | bool) }}

- name: Copy the packages that have changed
  ansible.builtin.copy:
    src: "{{ packages_folder }}/{{ item }}.deb"
    dest: "{{ packages_spool }}/"
    mode: "0644"
  loop: "{{ packages_outdated }}"

- name: Install them
  ansible.builtin.script:
    cmd: install.sh {{ packages_spool }}
  when: packages_outdated | length > 0

- name: Restart the services that run replaced code
  ansible.builtin.script:
    cmd: restart-outdated.sh
  register: packages_restarted
  changed_when: packages_restarted.stdout | trim != ''
