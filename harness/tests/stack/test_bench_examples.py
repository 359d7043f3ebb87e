"""The example job files of Debian's fio either run or are refused with the true reason."""

import re

import pytest

from blkkin.bench import audit, fio, jobs, paths, workloads
from blkkin.build import root
from blkkin.errors import BadInput, Failure

pytestmark = pytest.mark.full

# What a refusal may say, and what the file must then contain.
REASONS = {
    r"the engine (\S+) ": r"ioengine={}\b",
    r": (\S+) needs a ": r"{}",
    r"the environment variable (\w+) is not set": r"\$\{{{}\}}",
}
# They name a NUMA node, or a rate that they must reach, which a small machine may lack.
DEMANDING = {"numa.fio": "numa", "1mbs_clients.fio": "rate_min"}
# Its jobs' ranges overlap, so on a small volume one may overwrite what another is verifying.
DEMANDING["cross-stripe-verify.fio"] = "bad header numberio"
VOLUME_BYTES = 64 * 2**20


@pytest.fixture(scope="module")
def examples():
    with root.unpacked("fio-examples") as files:
        yield sorted(files.glob("usr/share/doc/fio/examples/*.fio"))


def load(file):
    return jobs.load(file, volume_bytes=VOLUME_BYTES, guest=False)[0]


def runnable(files):
    for file in files:
        try:
            yield file, load(file)
        except BadInput as refusal:
            line = int(re.search(r", line (\d+): ", str(refusal))[1])
            (cause,) = [
                wanted.format(re.escape(found[1]))
                for reason, wanted in REASONS.items()
                if (found := re.search(reason, str(refusal)))
            ][:1]
            assert re.search(cause, file.read_text().splitlines()[line - 1]), refusal


def test_each_runs_and_is_traced_or_is_refused(cluster, recording, examples):
    setup, failures, ran = paths.Setup(VOLUME_BYTES), {}, 0
    with paths.named("archipelago-file").serve(cluster, False, setup) as target:
        fio.run(cluster, {**target.fio_options, **workloads.FILL, "size": VOLUME_BYTES})
        requests = 0
        with recording("1/64", volumes=[target.volume]) as store:
            for file, found in runnable(examples):
                text = jobs.render(jobs.shortened(found, 0.2), target.fio_options)
                try:
                    result = fio.parse(cluster.run("client", fio.JOB_FILE_COMMAND, input=text))
                except Failure as failure:
                    failures[file.name] = str(failure)
                    continue
                requests += result.requests - result.discards
                ran += 1
    for name, message in failures.items():
        assert name in DEMANDING and DEMANDING[name] in message, failures
    assert ran >= 35
    assert audit.count(store, target.volume, 0, 2**62, alone=True).counted >= requests
