"""The Debian packages on a plain Debian 13, and under Debian's own checks."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from blkkin import debian, host
from blkkin.build import builder, package, root
from blkkin.build.component import resolve


@pytest.fixture
def scratch():
    root.prepare()
    with tempfile.TemporaryDirectory(dir=root.WORK) as folder:
        yield Path(folder)


def test_a_change_to_the_packaging_packs_again_and_compiles_nothing(scratch, monkeypatch):
    before = builder.build(["libblkkin"])["libblkkin"]
    shutil.copytree(builder.PACKAGES / "libblkkin", scratch / "packages/libblkkin")
    monkeypatch.setattr(builder, "PACKAGES", scratch / "packages")
    monkeypatch.setattr(package, "__version__", "99")
    monkeypatch.setattr(builder, "_build", lambda *_: pytest.fail("It compiles again."))

    after = builder.build(["libblkkin"])["libblkkin"]

    def programs(deb):
        sums = host.run(["dpkg-deb", "--info", deb, "md5sums"]).splitlines()
        return [line for line in sums if " opt/" in line]

    assert host.run(["dpkg-deb", "--field", after, "Version"]).startswith("99+")
    assert programs(after) == programs(before) != []


@pytest.mark.full
@pytest.mark.parametrize("name", [component.name for component in resolve(())])
def test_lintian_finds_no_error(name, scratch):
    root.prepare(["lintian"])
    deb = Path(shutil.copy(builder.build([name])[name], scratch))
    root.run(
        "lintian", "--allow-root", "--fail-on=error", "--display-level==error", root.inside(deb)
    )


@pytest.mark.full
def test_they_install_upgrade_and_purge_without_a_trace(scratch):
    plain = scratch / "plain"
    debian.bootstrap(plain, [])
    for name in ("etc/resolv.conf", "etc/hosts"):
        shutil.copyfile(f"/{name}", plain / name)

    def run(script):
        settings = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C", "TMPDIR": "/tmp"}
        enter = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={plain}"]
        return host.run([*enter, "sh", "-ec", script], env=settings)

    built = builder.build()
    names = " ".join(deb.stem for deb in built.values())
    (plain / "root/old").mkdir()
    (plain / "root/new").mkdir()
    for deb in built.values():
        shutil.copy(deb, plain / "root/new")
    # The older packages have a file that the newer ones lack.
    run("""cd /root; for deb in new/*.deb; do
        dpkg-deb --raw-extract "$deb" tree
        sed -i 's/^Version:.*/Version: 0/' tree/DEBIAN/control
        touch "tree/usr/share/doc/$(basename "$deb" .deb)/former"
        dpkg-deb -Znone --build tree old; rm -r tree
    done""")

    install = "apt-get -qq -o Dpkg::Options::=--force-unsafe-io install -y --no-install-recommends"
    run(f"apt-get -qq update; {install} /root/old/*.deb")
    assert len(list(plain.glob("usr/share/doc/*/former"))) == len(built)
    run(f"{install} /root/new/*.deb")
    assert not list(plain.glob("usr/share/doc/*/former"))
    assert run(f"dpkg --audit; dpkg --verify {names}") == ""
    assert "not found" not in run("find /opt -type f -path '*/bin/*' -exec ldd {} +")
    assert run("/opt/blkkin/qemu/bin/qemu-img --version").startswith("qemu-img version")
    assert run("/opt/blkkin/ceph/bin/ceph-osd --version").startswith("ceph version")
    run("python3 -c 'import blkkin_trace'")

    run(f"apt-get -qq purge --yes {names}; rm -r /root/old /root/new")
    assert os.listdir(plain / "opt") == []
    assert run("find / -xdev -iname '*blkkin*'") == ""
