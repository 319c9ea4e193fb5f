"""The gate takes the real server's policy and approvals."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_an_approval_on_the_server_lets_the_gate_fetch(start_cluster, upstream, run):
    upstream.add("tidewater-sync", age_days=10)
    cluster = start_cluster(policy="local-approvals = false\n")
    env = {"SLOPGUARD_SERVER_URL": cluster.url, "SLOPGUARD_TOKEN": cluster.tokens["developer"]}
    env |= upstream.env
    Path("slopguard.toml").write_text('[[allow]]\nname = "tidewater-sync"\nreason = "mine"\n')
    refused = run("pip", "download", "tidewater-sync", env=env)
    assert refused.code == 1 and f"{cluster.url}/packages/tidewater-sync" in refused.err, refused
    approval = {"name": "tidewater-sync", "reason": "seen"}
    assert cluster.call("POST", "/api/v1/approvals", "reviewer", json=approval).status_code == 201
    fetched = run("pip", "download", "tidewater-sync", env=env)
    assert fetched.code == 0 and list(Path().glob("tidewater_sync-*")), fetched
