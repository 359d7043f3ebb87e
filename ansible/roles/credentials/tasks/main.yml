---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ credentials_debian_packages }}"

- name: Read the cluster's certificate authority
  ansible.builtin.script:
    cmd: authority.sh {{ credentials_days | int }}
  delegate_to: "{{ groups.collector[0] }}"
  run_once: true  # noqa: run-once[task]
  register: credentials_authority
  changed_when: false
  check_mode: false

- name: Trust it
  ansible.builtin.copy:
    content: "{{ credentials_authority.stdout_lines | join('\n') }}\n"
    dest: /etc/blkkin/ca.crt
    mode: "0644"

- name: Request the certificates that are missing or about to expire
  ansible.builtin.script:
    cmd: request.sh {{ item }}
  loop: "{{ ['agent', 'collector'] if 'collector' in group_names else ['agent'] }}"
  register: credentials_requests
  changed_when: credentials_requests.stdout | trim != ''

# Valid since yesterday, so that a host whose clock is behind accepts them.
- name: Sign them
  ansible.builtin.command:
    argv: >-
      {{ ['openssl', 'req', '-x509', '-in', '/dev/stdin', '-config', '/dev/null',
          '-CA', 'ca.crt', '-CAkey', 'ca.key', '-days', credentials_days | string,
          '-not_before', '%Y%m%d%H%M%SZ' | strftime(now().timestamp() - 86400, utc=true),
          '-addext', 'basicConstraints=critical,CA:FALSE'] + credentials_uses[item.item] }}
    chdir: /etc/blkkin/authority
    stdin: "{{ item.stdout_lines | join('\n') }}"
  delegate_to: "{{ groups.collector[0] }}"
  loop: "{{ credentials_requests.results | select('changed') }}"
  loop_control:
    label: "{{ item.item }}"
  register: credentials_signed
  changed_when: true
  vars:
    credentials_uses:
      agent: [-addext, extendedKeyUsage=clientAuth]
      collector: [-addext, extendedKeyUsage=serverAuth, -addext, "subjectAltName=DNS:blkkin-collector"]

- name: Install them
  ansible.builtin.copy:
    content: "{{ item.stdout }}\n"
    dest: /etc/blkkin/tls/{{ item.item.item }}.crt
    mode: "0644"
  loop: "{{ credentials_signed.results | default([]) | select('changed') }}"
  loop_control:
    label: "{{ item.item.item }}"
