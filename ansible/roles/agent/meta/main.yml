---
dependencies:
  - role: blkkin
  - role: account
