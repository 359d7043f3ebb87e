---
# Further arguments of `blkkin-collector serve`, such as caps and back ends.
collector_options: []
