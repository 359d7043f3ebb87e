---
dependencies:
  - role: blkkin
