---
# The condition saves starting apt, which takes seconds even when it has nothing to do.
- name: Install Debian packages
  ansible.builtin.apt:
    name: "{{ debian_packages_wanted }}"
    install_recommends: false
    cache_valid_time: 3600
  when: debian_packages_wanted is not subset(survey_facts.packages | list)
