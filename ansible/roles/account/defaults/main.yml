---
# Without one, the system chooses.
account_uid: ""
