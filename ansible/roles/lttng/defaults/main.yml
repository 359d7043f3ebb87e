---
lttng_debian_packages: [lttng-tools, liblttng-ust1t64]
