---
debian_packages_wanted: []
