"""Starting, finding and removing clusters."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blkkin import host, progress
from blkkin.build import builder
from blkkin.build.component import digest, resolve
from blkkin.cluster import inventory as inventories
from blkkin.cluster import nodes, playbook
from blkkin.cluster.handle import CONTROL, CONTROL_FILE, Cluster
from blkkin.cluster.local import LocalCluster
from blkkin.cluster.site import CLUSTERS, NODES, Site
from blkkin.cluster.ssh import on_each
from blkkin.errors import Failure
from blkkin.paths import PROJECT

_SETUP_SECONDS = 60
_UPDATE_SECONDS = 10


def components(ceph: bool = True) -> list[str]:
    """What `up` builds."""
    return [part.name for part in resolve(()) if ceph or part.series != "rados"]


def _require_programs() -> None:
    host.require_programs(ssh="openssh-client", rsync="rsync")


def _is_ready(site: Site) -> bool:
    return (site.state / "ready").exists() and site.has_processes()


def _remove(site: Site) -> None:
    if (site.state / "inventory.yml").exists():
        (site.state / "ready").unlink(missing_ok=True)
        LocalCluster(site).release()
    nodes.remove(site)


@contextmanager
def _locked_site(purpose: str) -> Iterator[Site]:
    site = Site.selected()
    host.require_root(purpose)
    with host.exclusive(CLUSTERS / f"{site.number}.lock", "another `blkkin up` or `blkkin down`"):
        yield site


def _services(cluster: Cluster) -> str:
    """Which of the cluster's services run on each node, and whether it has its control file."""
    script = (
        "systemctl list-units --plain --no-legend --state=running 'blkkin-*.service' "
        f"'ceph-*.service' 'lttng-*.service' | cut -d' ' -f1; ls {CONTROL_FILE} || true"
    )
    return str(on_each(map(cluster.node, cluster.nodes), lambda n: n.run(["sh", "-c", script])))


def _set_up(cluster: LocalCluster, *, ceph: bool, upstream: bool) -> None:
    """If the roles are as last time and all still runs, only packages can have changed."""
    state = cluster.site.state
    cluster.write_inventory(ceph=ceph, upstream=upstream)
    packages = sorted(file.name for file in builder.PACKAGES.glob("*.deb"))
    setup = f"{digest([playbook.FOLDER], PROJECT)} {ceph} {upstream} {packages}"
    ready = state / "ready"
    settled = ready.exists() and ready.read_text() == f"{setup}\n{_services(cluster)}"
    title = "Updating the packages" if settled else "Setting up the nodes"
    with progress.step(title, _UPDATE_SECONDS if settled else _SETUP_SECONDS):
        playbook.run(
            "site.yml",
            cluster.inventory,
            variables={"osd_switch_hosts_at_once": "100%"},
            options="--tags packages" if settled else "",
        )
    ready.write_text(f"{setup}\n{_services(cluster)}")


def _up_local(*, build: bool, ceph: bool, upstream: bool) -> Cluster:
    with _locked_site("The local cluster") as site:
        _require_programs()
        host.require_programs(ip="iproute2")
        whole = _is_ready(site) and all(site.has_processes(node) for node in NODES)
        if not whole:
            if (site.state / "ready").exists():
                progress.note("A node has stopped, so the cluster starts anew, with empty pools.")
            _remove(site)
            nodes.require_disk()
            nodes.require_memory()
            nodes.require_subnet(site)
        if build:
            builder.build([*components(ceph), *["ceph-upstream"] * upstream])
        if whole:
            cluster = LocalCluster(site)
            _set_up(
                cluster,
                ceph=ceph or cluster.has("ceph"),
                upstream=upstream or cluster.has("upstream"),
            )
            return cluster
        try:
            nodes.boot(site)
            cluster = LocalCluster(site)
            _set_up(cluster, ceph=ceph, upstream=upstream)
        except BaseException:
            _remove(site)
            raise
        return cluster


def up(
    inventory: Path | None = None, *, build: bool = True, ceph: bool = True, upstream: bool = False
) -> Cluster:
    """Starts the cluster, or brings a running one up to date.

    Without `build`, it installs the packages that were built last. With `upstream`, local
    nodes also get OSDs with Ceph's own tracing.
    """
    if inventory is None:
        return _up_local(build=build, ceph=ceph, upstream=upstream)
    _require_programs()
    cluster = inventories.describe(inventory)
    if build:
        builder.build(components(ceph))
    with progress.step("Setting up the hosts", 5 * _SETUP_SECONDS):
        playbook.run("site.yml", inventory, variables={} if ceph else {"blkkin_ceph": False})
    return cluster


def down() -> None:
    """Removes the local cluster and its data, whatever state it is in."""
    with _locked_site("Removing the local cluster") as site:
        _remove(site)


def is_set_up(cluster: Cluster) -> bool:
    probe = ["sh", "-c", '[ ! -e "$0" ] || echo set up', CONTROL]
    return bool(cluster.group("collector")[0].run(probe))


def running(inventory: Path | None = None) -> Cluster | None:
    """The cluster, if `up` has completed on it."""
    if inventory is None:
        site = Site.selected()
        return LocalCluster(site) if _is_ready(site) else None
    cluster = inventories.describe(inventory)
    return cluster if is_set_up(cluster) else None


def require_running(inventory: Path | None = None) -> Cluster:
    """For commands that act on nodes."""
    if inventory is None:
        host.require_root("The local cluster")
    if cluster := running(inventory):
        return cluster
    option = f" -i {inventory}" if inventory else ""
    raise Failure(f"No cluster is running. Start one with `blkkin up{option}`.")
