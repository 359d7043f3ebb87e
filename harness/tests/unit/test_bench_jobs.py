"""Users' fio job files, up to the text that fio gets."""

import re

import pytest

from blkkin.bench import jobs, request
from blkkin.errors import BadInput

MIB = 2**20
MIXED = """\
; A database and its log.
[global]
ioengine=libaio
direct=1
runtime=60
time_based
group_reporting

[data]
filename=/dev/sdb
rw=randrw
rwmixread=70
iodepth=16
numjobs=2
size=64m

[log]
directory=/srv
rw=write
fdatasync=1
size=8m
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *, guest=False):
        file = tmp_path / "job.fio"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return jobs.load(file, volume_bytes=256 * MIB, guest=guest)

    return load


def places(found):
    names = ("offset", "offset_increment", "size", "io_size")
    return [tuple(int(job[n]) / MIB if n in job else None for n in names) for job in found]


def test_only_the_target_changes(load):
    found, notes = load(MIXED)
    common = {"direct": "1", "runtime": "60", "time_based": None, "offset_increment": "0"}
    data = {"name": "data", "rw": "randrw", "rwmixread": "70", "iodepth": "16", "numjobs": "2"}
    log = {"name": "log", "rw": "write", "fsync": "1"}
    assert found == [
        common | data | {"offset": "0", "size": str(64 * MIB)},
        common | log | {"offset": str(64 * MIB), "size": str(8 * MIB)},
    ]
    assert notes == []


@pytest.mark.parametrize(
    "text",
    [
        MIXED.replace("\n", "\r\n"),
        MIXED.replace("\n", "\r"),
        "\ufeff" + MIXED,
        MIXED.replace("=", " = ").replace("\n", " \n\t"),
        MIXED.replace("\n", " # why\n"),
        MIXED.rstrip(),
        MIXED.replace("rw=", "readwrite=").replace("runtime", "timeout").replace("64m", "65536KB"),
        b"; caf\xe9\n" + MIXED.encode(),
    ],
    ids=["crlf", "cr", "bom", "spacing", "comments", "no-last-newline", "aliases", "latin-1"],
)
def test_common_variants_mean_the_same(load, text):
    assert load(text) == load(MIXED)


def test_includes_variables_and_later_global_sections(load, tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCK", "16k")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/outer").write_text("include inner\nrw=randread\n")
    (tmp_path / "parts/inner").write_text("bs=${BLOCK}\n")
    found, _ = load("[global]\nname=no\ninclude parts/outer\n[a]\n[global]\nbs=1m\n[b]\nname=c\n")
    assert [(job["name"], job["rw"], job["bs"]) for job in found] == [
        ("a", "randread", "16k"),
        ("c", "randread", "1m"),
    ]


@pytest.mark.parametrize("guest", [False, True])
def test_no_path_and_no_command_reaches_fio(load, guest):
    named = """filename directory opendir filename_format write_bw_log write_lat_log write_iolog
        write_iops_log write_hist_log exec_prerun exec_postrun cgroup"""
    text = "[/dev/sda]\nunlink=1\niomem=mmap:/precious\nverify_dump=1\nverify_state_save=1\n"
    found, notes = load(text + "".join(f"{n}=/precious\n" for n in named.split()), guest=guest)
    rendered = jobs.render(found, {"filename": "/dev/volume"})
    assert not re.search(r"precious|unlink|dump|save=1|\[/dev", rendered)
    assert "exec_prerun is left out: the benchmark runs no command from a job file." in notes


def test_a_synchronous_engine_stays_at_depth_one(load):
    (job,), (note,) = load("[a]\niodepth=16\n")
    assert "iodepth" not in job and "psync" in note


def test_a_guest_keeps_the_jobs_engine_and_caching(load):
    (job,), _ = load("[a]\nioengine=io_uring\nfixedbufs\nbuffered=1\nfdatasync=8\n", guest=True)
    wanted = {"ioengine": "io_uring", "fixedbufs": None, "buffered": "1", "fdatasync": "8"}
    assert wanted.items() <= job.items() and "direct" not in job


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a]\n", [(0, 0, None, None)]),
        ("[a]\nnumjobs=4\nsize=16m\n[b]\nsize=1m", [(0, 16, 16, None), (64, 0, 1, None)]),
        ("[global]\nfilename=f\n[a]\n[b]\noffset=25%", [(0, 0, None, None), (64, 0, None, None)]),
        ("[a]\nfilename=f\nnumjobs=2\nsize=8m\noffset_increment=8m", [(0, 8, 8, None)]),
        ("[a]\n[b]\n", [(0, 0, 128, None), (128, 0, 128, None)]),
        ("[global]\nioengine=rbd\n[a]\n[b]\n", [(0, 0, None, None)] * 2),
        ("[a]\nnumjobs=$ncpus\nsize=1m", [(0, 0, 1, None)]),
        ("[a]\nnrfiles=4\nfilesize=2m", [(0, 0, 8, None)]),
        ("[a]\nsize=1g\nnumjobs=2", [(0, 128, 128, 1024)]),
        ("[a]\nsize=1g\ntime_based\nruntime=9", [(0, 0, 256, None)]),
        ("[a]\nsize=2mib", [(0, 0, 2e6 / MIB, None)]),
        ("[a]\nkb_base=1000\nsize=2MiB", [(0, 0, 2, None)]),
    ],
)
def test_each_file_gets_its_own_part_of_the_volume(load, text, expected):
    found, notes = load(text)
    assert places(found) == expected
    assert bool(notes) == ("1g" in text)


def test_a_limit_shortens_only_what_is_longer(load):
    found, _ = load("[a]\nruntime=1m\nstartdelay=1\n[b]\nruntime=500ms\n[c]\nstartdelay=9\n")
    assert [(job["runtime"], job.get("startdelay")) for job in jobs.shortened(found, 2)] == [
        ("2000ms", "1"),
        ("500ms", None),
        ("2000ms", "2000ms"),
    ]


def test_a_shortened_reader_expects_no_data(load):
    found, _ = load("[global]\nverify=crc32c\nfilename=f\n[a]\nrw=write\n[b]\nstonewall\n")
    assert ["verify" in job for job in jobs.shortened(found, 2)] == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no job"),
        ("rw=read\n", "line 1: a fio job file must begin with a section"),
        ("[a\n", "line 1: a section needs a name"),
        ("[a]\n".encode("utf-16"), "not text in UTF-8"),
        ("[a]\ninclude job.fio\n", "line 2: job.fio includes itself"),
        ("[a]\ninclude none\n", "line 2: there is no file none"),
        ("[a]\niodeth=4\n", "line 2: .* no option 'iodeth'.* Did you mean iodepth"),
        ("[a]\ntrigger=reboot\n", "no option 'trigger'"),
        ("[a]\nbs=${UNSET_HERE}\n", "line 2: the environment variable UNSET_HERE is not set"),
        ("[a]\nbs=${TWO_LINES}\n", "line 2: bs cannot have the value"),
        ("[a]\nioengine=exec\nprogram=/bin/true\n", "line 2: the engine exec runs a program"),
        ("[a]\nioengine=external:/x.so\n", "none of fio's own"),
        ("[a]\nzonemode=zbd\n", "needs a zoned device"),
        ("[a]\nread_iolog=log\n", "names files of its own"),
        ("[a]\nbuffer_pattern='/etc/shadow'\n", "reads a file"),
        ("[a]\nnumjobs=0\n", "numjobs is 0"),
        ("[a]\nsize=1t\n[b]\nsize=4k\n", "line 3: the volume is too small"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(load, monkeypatch, text, message):
    monkeypatch.setenv("TWO_LINES", "4k\nexec_prerun=true")
    with pytest.raises(BadInput, match=message):
        load(text)


def plan(*workloads, path="rbd", **options):
    usual = {"modes": "off,live", "samples": ["all"], "rounds": 2, "seconds": None}
    return request.plan({path: list(map(str, workloads))}, **usual | options)


def test_a_job_file_is_named_after_itself_and_is_part_of_the_plan(tmp_path):
    file = tmp_path / "my <db>.fio"
    file.write_text(MIXED)
    first = plan(file, "paper", samples=["sweep", "1/16"])
    assert first.workloads == {"rbd": ["my-db", "paper"]}
    assert (first.samples[0], first.samples[-1], len(first.samples)) == ("all", "1/1024", 6)
    assert first.jobs["my-db"][0]["runtime"] == "60"
    file.write_text(MIXED.replace("70", "80"))
    assert plan(file, "paper", samples=["sweep"]) != first


@pytest.mark.parametrize(
    ("workload", "options", "message"),
    [
        ("papr", {}, "no workload and no file 'papr'"),
        ("/", {}, "Is a directory"),
        ("iozone", {"path": "librbd"}, "IOZone needs a file"),
        ("paper", {"path": "librbd", "guest": True}, "no QEMU"),
        ("paper", {"volume_size": "1M"}, "--volume-size is '1M'"),
        ("paper", {"budget": float("nan")}, "must be a number"),
    ],
)
def test_options_that_cannot_work_are_refused(workload, options, message):
    with pytest.raises(BadInput, match=message):
        plan(workload, **options)
