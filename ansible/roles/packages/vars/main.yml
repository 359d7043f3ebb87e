---
packages_spool: /var/cache/blkkin-packages
