---
removal_keep_traces: true
