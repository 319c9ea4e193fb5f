"""The pages over HTTP. What needs a browser is in test_pages_browser.py."""

import csv
import html
import io
import re
import time
import uuid
from datetime import date, timedelta

import httpx
import pytest

from slopguard.server.database import alerts, decisions, events, tables, tokens
from slopguard.server.pages import activity
from tests.support.hostile import HOSTILE_FILES

HTML = {"Accept": "text/html,*/*;q=0.8"}


class Visitor:
    """Keeps its cookie from one replica to the next."""

    def __init__(self, cluster, client):
        self.cluster, self.client = cluster, client

    def get(self, path, **params):
        return self.client.get(self.cluster.url + path, params=params or None)

    def csrf_token(self):
        return re.search(r'"csrf_token" value="(.+?)"', self.get("/sign-in").text)[1]

    def post(self, path, **fields):
        sent = {"csrf_token": self.csrf_token()} | fields
        return self.client.post(self.cluster.url + path, data=sent)


@pytest.fixture
def visit(cluster):
    """A new user of that role who has signed in, or with no role a stranger."""
    clients = []

    def visit(role=None):
        clients.append(httpx.Client(headers=HTML, timeout=60))
        visitor = Visitor(cluster, clients[-1])
        if role:
            visitor.name = f"{role}-{uuid.uuid4().hex[:8]}"
            token = tokens.create(cluster.database, visitor.name, tokens.Role(role))
            assert visitor.post("/sign-in", token=token).status_code == 303
        return visitor

    yield visit
    for client in clients:
        client.close()


def event(user, name, verdict="block", **more):
    fields = {"time": time.time(), "version": "1.0"} | more
    return events.EventRow(uuid.uuid4().hex, user=user, name=name, verdict=verdict, **fields)


def rows(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_a_browser_is_sent_to_sign_in_and_back(cluster, visit):
    visitor = visit()
    sent_to = httpx.URL(visitor.get("/activity?name=ferns&verdict=block").headers["Location"])
    assert sent_to.path == "/sign-in"
    token, back = cluster.tokens["developer"], sent_to.params["next"]

    wrong = visitor.post("/sign-in", token="sg_wrong", next=back)
    assert (wrong.status_code, "not known" in wrong.text) == (400, True)
    assert visitor.get("/").status_code == 303

    right = visitor.post("/sign-in", token=f" {token}\n", next=back)
    assert right.headers["Location"] == "/activity?name=ferns&verdict=block"
    flags = set(right.headers["Set-Cookie"].split("; "))
    assert {"HttpOnly", "SameSite=Lax"} <= flags and "Secure" not in flags
    assert [visitor.get("/").status_code for _ in range(2)] == [200, 200]
    assert visitor.get("/api/v1/events").status_code == 401

    visitor.post("/sign-out")
    assert visitor.get("/").status_code == 303


def test_other_clients_get_401(cluster):
    response = cluster.call("GET", "/queue")
    assert (response.status_code, "WWW-Authenticate" in response.headers) == (401, True)


def test_the_cookie_is_secure_behind_https(start_cluster):
    behind = start_cluster("--public-url", "https://packages.test")
    assert "Secure" in behind.call("GET", "/sign-in").headers["Set-Cookie"].split("; ")
    assert "https://packages.test/simple/" in behind.call("GET", "/", "developer").text


def test_next_stays_within_the_site(cluster, visit):
    visitor = visit()
    for away in ("//a.test", "https://a.test", "/\\a.test", "/\t/a.test", "javascript:1", ""):
        response = visitor.post("/sign-in", token=cluster.tokens["developer"], next=away)
        assert response.headers["Location"] == "/", away


def test_a_session_ends_with_its_token_or_its_time(cluster, visit):
    revoked = visit("developer")
    tokens.revoke(cluster.database, revoked.name)
    assert revoked.get("/").status_code == 303

    timed_out = visit("developer")
    assert timed_out.get("/").status_code == 200
    with cluster.database.writing() as connection:
        connection.execute(tables.sessions.update().values(ends_at=time.time()))
    assert timed_out.get("/").status_code == 303


def test_no_form_works_without_its_own_sessions_csrf_token(cluster, visit):
    reviewer, foreign = visit("reviewer"), visit("reviewer").csrf_token()
    [made] = decisions.record(cluster.database, "deny", [{"name": "kept", "reason": "no"}], "x")
    before = decisions.revision(cluster.database)
    fields = {"reason": "why", "action": "deny", "token": cluster.tokens["admin"]}
    paths = ["/sign-in", "/sign-out", f"/decisions/{made.id}/revoke"]
    for path in [*paths, "/packages/forged/requests", "/packages/forged/decisions"]:
        for token in ("", foreign):
            response = reviewer.post(path, csrf_token=token, **fields)
            assert (response.status_code, "another site" in response.text) == (400, True), path
    assert decisions.revision(cluster.database) == before
    assert not decisions.find_requests(cluster.database, name="forged")
    assert reviewer.name in reviewer.get("/").text


def test_a_developer_cannot_decide_and_sees_only_their_own(cluster, visit):
    one, other = visit("developer"), visit("developer")
    one.post("/packages/mine-alone/requests", reason="for the parser")
    events.record(cluster.database, [event(one.name, "mine-alone")])
    for path in ("/queue", "/activity", "/activity.csv"):
        assert "mine-alone" in one.get(path).text
        assert "mine-alone" not in other.get(path).text
    assert other.get("/activity.csv", user=one.name).status_code == 403
    assert one.get("/exposure").status_code == 403
    assert one.post("/packages/mine-alone/decisions", action="deny", reason="x").status_code == 403
    assert one.post("/decisions/1/revoke").status_code == 403


def test_a_decision_that_fails_says_why_and_keeps_what_was_typed(cluster, upstream, visit):
    upstream.add("slow-sorrel", age_days=2)
    developer, first, second = visit("developer"), visit("reviewer"), visit("reviewer")
    developer.post("/packages/slow-sorrel/requests", reason="needed")
    [asked] = decisions.find_requests(cluster.database, name="slow-sorrel")
    path = "/packages/slow-sorrel/decisions"
    form = {"request_id": asked.id, "action": "approve", "reason": "I read it", "versions": "<2"}

    def fails(status, words, **changes):
        response = second.post(path, **form | changes)
        text = html.unescape(response.text)
        assert (response.status_code, words in text) == (status, True), text.partition("<main")[2]
        assert ">I read it</textarea>" in text
        assert f'value="{(form | changes)["versions"]}"' in text

    fails(400, "has already passed", expires=str(date.today() - timedelta(days=2)))
    fails(400, "is not a date", expires="soon")
    fails(400, "versions:", versions="newest")
    assert not decisions.in_force(cluster.database, name="slow-sorrel")

    assert first.post(path, **form | {"action": "deny", "reason": "use sorrel"}).status_code == 303
    fails(409, f"{first.name} has already denied this request")
    assert "use sorrel" in developer.get("/queue").text

    second.post(path, action="approve", reason="all the same")
    assert "Even so, slow-sorrel 1.0 is refused" in second.get("/queue").text
    for made in decisions.in_force(cluster.database, name="slow-sorrel"):
        second.post(f"/decisions/{made.id}/revoke")
    assert not decisions.in_force(cluster.database, name="slow-sorrel")

    upstream.fail(400, path="slow-sorrel")
    fails(503, "could not be asked", request_id="")
    assert not decisions.in_force(cluster.database, name="slow-sorrel")
    upstream.recover()
    for _ in cluster.replicas:
        assert second.post(path, **form | {"request_id": ""}).status_code == 303


def test_bad_input_gets_a_message(visit):
    reviewer = visit("reviewer")
    for path, status, words in (
        ("/?name=two+words", 400, "is not a name or a requirement"),
        ("/packages/%3Cb%3E", 404, "is not a project"),
        ("/activity?from=yesterday", 400, "is not a date"),
        ("/activity?verdict=maybe", 400, "verdict: expected"),
        ("/activity?before=last", 400, "not a whole number"),
        ("/activity?user=%00", 400, "Bad Request"),
        ("/exposure?name=a/b", 400, "is not a project"),
    ):
        response = reviewer.get(path)
        assert (response.status_code, words in response.text) == (status, True), path
    assert reviewer.get("/", name=" Big_Fern ").headers["Location"] == "/packages/big-fern"


def test_activity_is_filtered_and_paged(cluster, visit):
    reviewer, noon = visit("reviewer"), 1_700_049_600  # 15 November 2023
    paged = [event("pat", "paged", time=noon + n, version=f"7.{n}") for n in range(60)]
    others = [event("pat", "paged", "pass", time=noon), event("pat", "paged", time=noon + 86_400)]
    events.record(cluster.database, paged + others)
    first = reviewer.get("/activity?name=paged&verdict=block&from=2023-11-15&to=2023-11-15").text
    second = reviewer.get(html.unescape(re.search(r'rel="next" href="(.+?)"', first)[1])).text
    shown = re.findall(r'paged</a> <span class="soft">(.+?)<', first + second)
    assert shown == [each.version for each in reversed(paged)]
    assert 'rel="next"' not in second


def test_the_export_is_whole_and_holds_no_formula(cluster, visit):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "a;=1"]
    hostile = [event("eve", "sheet", command=text, folder=text) for text in formulas]
    plain = [event("eve", "sheet", command='é, "quoted"') for _ in range(activity.BATCH)]
    events.record(cluster.database, hostile + plain)
    response = visit("reviewer").get("/activity.csv", name="sheet")
    assert "Content-Length" not in response.headers
    found = rows(response)
    assert len(found) == len(hostile + plain)
    assert {row["command"] for row in found} == {
        *("'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "'\uff1d1", "a;'=1", 'é, "quoted"')
    }
    assert all(row["folder"] in ("", row["command"]) for row in found)


def test_exposure_names_who_fetched_a_harmful_release(cluster, visit):
    fetched = [event("ann", "turned", "pass"), event("bob", "turned", "pass", version="0.9")]
    events.record(cluster.database, [*fetched, event("cyd", "turned")])
    alerts.raise_new(cluster.database, [alerts.Alert("turned", "1.0", "malware", "is malware")])
    reviewer = visit("reviewer")

    def users(text):
        return set(re.findall(r">(ann|bob|cyd)</a>", text))

    top, _, search = reviewer.get("/exposure", name="Turned").text.partition('id="fetches"')
    assert ("is malware" in top, users(top), users(search)) == (True, {"ann"}, {"ann", "bob"})


def test_a_long_list_of_fetches_is_paged(cluster, visit):
    users = [f"user-{n}" for n in range(60)]
    events.record(cluster.database, [event(user, "liked", "pass", time=1000) for user in users])
    reviewer = visit("reviewer")
    first = reviewer.get("/exposure", name="liked").text
    second = reviewer.get(html.unescape(re.search(r'rel="next" href="(.+?)"', first)[1])).text
    assert re.findall(r">(user-\d+)</a>", first + second) == sorted(users)


def test_only_a_signed_in_request_has_a_blocked_release_read(cluster, upstream, visit):
    upstream.add("zq-reading", modules={"zq/__init__.py": "import os\nos.system('true')\n"})
    developer, reviewer = visit("developer"), visit("reviewer")
    page, act = "/packages/zq-reading", "zq/__init__.py:2 starts a process at import"
    developer.post(f"{page}/requests", reason="ours")

    def places_shown():
        """Twice over, so that each replica answers each."""
        return sum(act in reviewer.get(path).text for path in (page, page, "/queue", "/queue"))

    wheel = "/simple/zq-reading/zq_reading-1.0-py3-none-any.whl"
    bearer = {"Authorization": f"Bearer {cluster.tokens['reviewer']}"}
    program = visit()
    program.client.headers.update(bearer)
    refusals = [
        program.get(f"{page}/contents"),
        reviewer.post(f"{page}/contents", csrf_token="guessed"),
        reviewer.post(f"{page}/contents", version="newest"),
        program.post(f"{page}/contents"),
        cluster.call("GET", wheel, "developer"),
    ]
    assert [each.status_code for each in refusals] == [405, 400, 400, 403, 403]
    assert "/sign-in" in visit().post(f"{page}/contents").headers["Location"]
    assert (places_shown(), upstream.downloads("zq-reading")) == (0, [])

    assert developer.post(f"{page}/contents").headers["Location"].endswith("#contents")
    upstream.requests.clear()
    assert (places_shown(), upstream.downloads("zq-reading")) == (4, [])
    assert "os.system" in reviewer.get(page).text
    assert act in (text := program.get(page).text) and "os.system" not in text
    assert cluster.call("GET", wheel, "developer").status_code == 403

    reviewer.post(f"{page}/decisions", action="deny", reason="no")
    text = reviewer.get(page).text
    assert "known harm is never fetched" in text and act not in text


def test_a_kept_reading_lapses_with_a_new_file_and_outlives_an_outage(cluster, upstream, visit):
    upstream.add("zq-growing")
    reviewer, page = visit("reviewer"), "/packages/zq-growing"
    reviewer.post(f"{page}/contents")
    upstream.fail(404, path="/files/zq-growing/")
    for _ in cluster.replicas:
        reviewer.post(f"{page}/contents")
        assert "nothing runs unasked" in reviewer.get(page).text
    upstream.add("zq-growing", sdist=True)
    for _ in cluster.replicas:
        token = reviewer.csrf_token()
        url = cluster.url  # One replica after another learns of the file.
        reviewer.client.post(f"{url}{page}/contents", data={"csrf_token": token})
        text = reviewer.client.get(url + page).text
        assert "zq_growing-1.0.tar.gz" in text and "In what was read" not in text
        reviewer.get("/")
    upstream.recover()


def test_requests_to_read_are_limited_and_fetch_no_known_harm(cluster, upstream, visit):
    upstream.add("zq-harmful", vulnerabilities=[{"id": "MAL-0000-9"}])
    developer, url = visit("developer"), f"{cluster.url}/packages/zq-harmful"
    form = {"csrf_token": developer.csrf_token()}
    first = developer.client.post(f"{url}/contents", data=form, follow_redirects=True)
    assert "No file of zq-harmful 1.0 was fetched" in first.text and "MAL-0000-9" in first.text
    answers = (developer.client.post(f"{url}/contents", data=form) for _ in range(60))
    assert 429 in (each.status_code for each in answers)
    assert not upstream.downloads("zq-harmful")


def test_a_refusal_quotes_no_code_to_an_installer(cluster, upstream):
    upstream.add_established("urllib3")
    file = upstream.add("urllib3", "1.1", age_days=1, modules=HOSTILE_FILES)
    answer = cluster.call("GET", f"/simple/urllib3/{file.filename}", "developer")
    assert (answer.status_code, "starts a process" in answer.text) == (403, True), answer.text
    assert "obey" not in (answer.text + answer.reason_phrase).lower()
