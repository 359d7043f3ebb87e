---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ lttng_debian_packages }}"

- name: Install the files that control tracing
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode | default('0644') }}"
    directory_mode: "0755"
    force: "{{ item.force | default(true) }}"
  loop:
    - {src: blkkin.conf, dest: /etc/systemd/system/lttng-sessiond.service.d/}
    - {src: blkkin-control, dest: /usr/local/sbin/, mode: "0755"}
    # A process can be traced only if this file exists when it starts.
    - {src: control, dest: /etc/blkkin/, force: false}

# It runs as root because it traces the processes of several users. A restart would end
# other people's sessions, and the new settings need none.
- name: Start the session daemon
  ansible.builtin.import_role:
    name: service
    tasks_from: start
  vars:
    service_name: lttng-sessiond

- name: Start the relay daemon
  ansible.builtin.import_role:
    name: service
  vars:
    service_name: blkkin-relayd
    service_description: LTTng relay daemon for BlkKin
    service_command:
      - /usr/bin/lttng-relayd
      - --control-port=tcp://127.0.0.1:5342
      - --data-port=tcp://127.0.0.1:5343
      - --live-port=tcp://127.0.0.1:5344
      - --output=/var/lib/blkkin/relay
    service_settings:
      - StateDirectory=blkkin/relay
      - RuntimeDirectory=blkkin-relayd
      - Environment=LTTNG_HOME=/run/blkkin-relayd
