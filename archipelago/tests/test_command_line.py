"""vlmc's arguments, and the configuration."""

import subprocess

import pytest

pytestmark = pytest.mark.filed

REFUSED = {
    "": "name a verb",
    "frobnicate": "no verb 'frobnicate'",
    "map -ro disk": "blktap",
    "unmap /dev/xen/blktap-2/tapdev0": "blktap",
    "showmapped": "blktap",
    "hash disk": "not supported",
    "info -v0 disk": "version 0",
    "info --v0_size 4096 disk": "version 0",
    "create disk": "needs --size or --snap",
    "create -s 0 disk": "out of range",
    "create -s -1 disk": "not a size",
    "create -s 1GB disk": "not a size",
    "create -s 1 --block-size 1000 disk": "power of two",
    "create --snap nothing disk": "no volume nothing",
    "snapshot disk": "takes 2 names",
    "remove -f disk": "does not take",
    "close disk": "not open",
    "unlock disk": "not locked",
    "create -s 1 a/b": "slash",
    "create -s 1 ..": "dot",
    "create -s 1 archip_disk": "archip_",
    "create -s 1 disk_lock": "_lock",
    "create -s 1 disk_0123456789abcdef": "hexadecimal",
    f"create -s 1 {'x' * 83}": "82 bytes",
}


def test_bad_arguments_are_refused_with_the_reason(host, store):
    for arguments, reason in REFUSED.items():
        assert reason in host.refusal(*arguments.split())
    assert not store.names()


def test_sizes_and_names(host):
    sizes = {"3": 3 << 20, "0.5": 1 << 19, "2G": 2 << 30, "2gib": 2 << 30, "100B": 100}
    for text, size in sizes.items():
        name = f"dísk 'of' %s {text}".ljust(81, "x")
        host.vlmc("create", name, "--size", text)
        assert host.vlmc("info", name) == f"Volume {name}: size: {size}\n"
        host.write(name, 0, b"x")
    assert host.vlmc("rename", name, "short") == f"Renamed {name} to short\n"


def test_the_configuration_as_people_save_it(host):
    clean, status = host.config.read_text(), host.vlmc("status")
    documented = (
        "[ARCHIPELAGO]\nBLKTAP_ENABLED=True\nUMASK=0o007\n"
        "[XSEG]\nSEGMENT_PORTS=2048\nSEGMENT_DYNPORTS=1024\nVTOOL_START=1003\nVTOOL_END=1022\n"
        "[PEERS]\nORDER=blockerb blockerm mapperd vlmcd\n"
        "[blockerb]\nnr_threads=64\nthreshold=1000\n"
    )
    for text in (
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("\n", "  # a comment\n\t"),
        clean.replace(" = ", ": ").replace("portno_start", "PORTNO_START"),
        f"; {'long ' * 100}\n{documented}{clean}",
    ):
        host.config.write_bytes(text.encode())
        assert host.vlmc("status") == status


def test_a_daemon_names_what_keeps_it_from_starting(host):
    clean = host.config.read_text()
    for extra, reason in {
        "": "port 1000 is taken by blockerb",
        "[blockerb]\nportno_start=many": "[blockerb] portno_start is 'many'",
        "[blockerb]\nportno_start=": "[blockerb] needs the setting portno_start",
        "[blockerb]\nportno_start=7\narchip_dir=/nowhere": "cannot open /nowhere",
        "[blockerb]\narchive_dir=/": "archive_dir is not a known setting",
        "[blockerb]\ntype=mapperd": "has the type mapperd",
        "[ARCHIPELAGO]\nUSER=nobody-at-all": "no user nobody-at-all",
        "words": f"line {clean.count(chr(10)) + 1} ",
    }.items():
        host.config.write_text(clean + extra)
        result = subprocess.run(host.command("blockerb"), capture_output=True, text=True)
        assert result.returncode == 255 and reason in result.stderr
