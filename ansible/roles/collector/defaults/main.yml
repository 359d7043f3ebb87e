---
# The store drops its oldest traces beyond these.
collector_store_size: 10GiB
collector_store_age: 30d

# An OTLP/HTTP receiver that gets the same traces as Zipkin.
collector_otlp_url: ""

# Further arguments of `blkkin-collector serve`.
collector_options: []
