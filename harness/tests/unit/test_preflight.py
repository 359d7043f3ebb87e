"""What the playbook refuses before it changes a host."""

import pytest

from blkkin.cluster import playbook
from blkkin.errors import Failure


def test_servers_without_authentication_take_a_public_address_only_if_it_is_named(tmp_path):
    inventory = tmp_path / "hosts.ini"
    inventory.write_text("[collector]\nhere ansible_connection=local ansible_become=false\n")
    # These findings take the place of the survey's. Nothing connects to the address.
    facts = {"system": "debian 13", "architecture": "amd64", "ceph_owner": "nothing"}
    facts |= {"packages": {}, "listeners": [], "public_addresses": ["192.0.2.1"]}
    variables = {"survey_facts": facts, "survey_address": "192.0.2.1", "blkkin_ceph": False}

    def check(**more):
        playbook.run("site.yml", inventory, variables=variables | more, options="--tags=preflight")

    with pytest.raises(Failure, match=r"public address 192\.0\.2\.1\. Set blkkin_network"):
        check()
    check(blkkin_network="192.0.2.0/24")
