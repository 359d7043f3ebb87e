---
zipkin_debian_packages: [default-jre-headless]
zipkin_version: 3.6.1
zipkin_sha256: 981b1de6139b4f8f787a909c308028732f9713ae5284353d2a5aa404d1094775
zipkin_repository: https://repo1.maven.org/maven2
zipkin_jar: zipkin-server-{{ zipkin_version }}-slim.jar

# Zipkin keeps its spans in memory, and forgets the oldest.
zipkin_max_spans: 200000
zipkin_max_heap: 768m

# On the machine that runs Ansible.
zipkin_downloads: >-
  {{ blkkin_cache if lookup('ansible.builtin.pipe', 'id -u') == '0'
     else '~/.cache/blkkin' | expanduser }}/downloads
