---
dependencies:
  - role: account
