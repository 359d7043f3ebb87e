"""Clusters: local nodes, or the hosts of an Ansible inventory."""

from pathlib import Path

from blkkin.cluster.handle import Cluster
from blkkin.cluster.ssh import Process

__all__ = ["Cluster", "Process", "down", "running", "up"]


def up(inventory: Path | None = None, *, build: bool = True, ceph: bool = True) -> Cluster:
    """Starts the cluster, or brings a running one up to date."""
    raise NotImplementedError


def down() -> None:
    """Removes the local cluster and its data."""
    raise NotImplementedError


def running(inventory: Path | None = None) -> Cluster | None:
    """The cluster, if `up` has completed on it."""
    raise NotImplementedError
