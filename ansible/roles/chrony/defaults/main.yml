---
chrony_debian_packages: [chrony]
