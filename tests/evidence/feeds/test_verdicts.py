"""From a download to a report, through real processes."""

from tests.evidence.feeds.feeds import archive, ranks, record


def test_malware_blocks_only_the_recorded_versions(index, source, run):
    index.add_established("stand-in")
    index.add("stand-in", "90.0", age_days=20)
    index.add("stand-in", "91.0", age_days=10)
    before = run("check", "stand-in==90.0")
    assert before.code == 0 and "never fetched" in before.out
    source.files = {"/malware": archive(record("stand-in", versions=["90.0"]))}
    run("data", "update", "malware", check=True)
    bad = run("check", "--format", "json", "stand-in==90.0")
    assert bad.code == 1 and "malicious" in bad.rules("stand-in")
    good = run("check", "stand-in")
    assert good.code == 0 and "never fetched" not in good.out


def test_a_denied_name_blocks_and_a_lost_list_never_passes(index, run, tmp_path):
    index.add_established("stand-in")
    (tmp_path / "slopguard.toml").write_text('deny-lists = ["deny.txt"]')
    assert run("check", "stand-in").code == 3
    (tmp_path / "deny.txt").write_text("Stand_In # Retired")
    result = run("check", "stand-in")
    assert result.code == 1 and "Retired" in result.out


def test_suggestions_follow_refreshed_ranks(index, source, run):
    index.add_established("harbor-light")
    source.files = {"/ranks": ranks("harbor-light")}
    run("data", "update", "ranks", check=True)
    # The bundled tables name projects for the other two, which are no longer ranked.
    result = run("check", "--format", "json", "harbor-lihgt", "cv2", "sklearn")
    assert result.code == 1
    assert result.package("harbor-lihgt")["suggestions"] == ["harbor-light"]
