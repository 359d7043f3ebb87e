---
credentials_debian_packages: [openssl]
credentials_days: 3650
