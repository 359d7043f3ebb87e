---
# Further arguments of `blkkin-collector agent`, such as the spool's caps.
agent_options: []
