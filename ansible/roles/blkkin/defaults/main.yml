---
# Settings that several roles read. Override them in the inventory.

# False leaves Ceph alone: for a cluster that exists already, or for none at all.
blkkin_ceph: true

# True runs Archipelago's daemons on the hosts in the group clients.
blkkin_archipelago: false

# True installs blkkin-ceph-upstream, for the benchmark's mode upstream.
blkkin_upstream: false

# A subnet such as 10.0.0.0/24. Each host's services listen on its address in it.
# Without one they use the address at which Ansible reaches the host.
blkkin_network: ""

# A Zipkin that exists already. Without one, the collector's host gets its own.
blkkin_zipkin_url: ""
blkkin_zipkin_port: 9411
blkkin_collector_port: 7390
blkkin_prometheus_port: 7391

# On the machine that runs Ansible.
blkkin_cache: "{{ lookup('ansible.builtin.env', 'BLKKIN_CACHE') or '/var/cache/blkkin' }}"

# These are here so that no ansible.cfg is needed.
ansible_pipelining: true  # noqa: var-naming[no-role-prefix]
ansible_ssh_use_tty: false  # noqa: var-naming[no-role-prefix]
ansible_python_interpreter: /usr/bin/python3  # noqa: var-naming[no-role-prefix]
