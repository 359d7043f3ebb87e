"""Clusters: local nodes, or the hosts of an Ansible inventory."""

from blkkin.cluster.handle import Cluster
from blkkin.cluster.lifecycle import components, down, require_running, running, up
from blkkin.cluster.ssh import Process

__all__ = ["Cluster", "Process", "components", "down", "require_running", "running", "up"]
