---
archipelago_roles: [blockerb, blockerm, mapperd, vlmcd]
archipelago_on_files: "{{ archipelago_instances | selectattr('store', '==', 'file') | list }}"
archipelago_on_rados: >-
  {{ archipelago_instances | selectattr('store', '==', 'rados') | list if blkkin_ceph | bool else [] }}
archipelago_chosen: "{{ archipelago_on_rados + archipelago_on_files }}"
