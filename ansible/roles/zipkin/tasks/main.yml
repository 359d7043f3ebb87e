---
- name: Install Debian packages
  ansible.builtin.import_role:
    name: debian_packages
  vars:
    debian_packages_wanted: "{{ zipkin_debian_packages }}"

# The collector's host may have no route to the internet.
- name: Download Zipkin to this machine
  delegate_to: localhost
  become: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  block:
    - name: Make the download folder
      ansible.builtin.file:
        path: "{{ zipkin_downloads }}"
        state: directory
        mode: "0755"

    - name: Download Zipkin
      ansible.builtin.get_url:
        url: "{{ zipkin_repository }}/io/zipkin/zipkin-server/{{ zipkin_version }}/{{ zipkin_jar }}"
        dest: "{{ zipkin_downloads }}/{{ zipkin_jar }}"
        checksum: sha256:{{ zipkin_sha256 }}
        mode: "0644"
        timeout: 60

- name: Install Zipkin
  ansible.builtin.copy:
    src: "{{ zipkin_downloads }}/{{ zipkin_jar }}"
    dest: /usr/local/lib/blkkin/
    mode: "0644"
    directory_mode: "0755"

- name: Start Zipkin
  ansible.builtin.import_role:
    name: service
  vars:
    service_name: blkkin-zipkin
    service_description: Zipkin
    service_command:
      - /usr/bin/java
      - -Xmx{{ zipkin_max_heap }}
      - -Xms64m
      - -XX:+UseSerialGC
      - -XX:TieredStopAtLevel=1
      - -XX:+ExitOnOutOfMemoryError
      - -jar
      - /usr/local/lib/blkkin/{{ zipkin_jar }}
      - --armeria.ports[0].ip={{ survey_address }}
      - --armeria.ports[0].port={{ blkkin_zipkin_port }}
      - --armeria.ports[0].protocols[0]=http
      - --zipkin.storage.mem.max-spans={{ zipkin_max_spans }}
    service_settings: [SuccessExitStatus=143]
