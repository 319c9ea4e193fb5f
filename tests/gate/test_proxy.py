import contextlib

import httpx
import pytest

from slopguard.config.loading import load_settings
from slopguard.engine import Engine
from slopguard.gate.installer import Wanted
from slopguard.gate.judge import Judge
from slopguard.gate.ledger import Ledger
from slopguard.gate.proxy import Proxy
from slopguard.gate.relay import Relay
from slopguard.gate.upstream import Upstream
from slopguard.index.network import Network
from tests.support.server import Response


@pytest.fixture
def open_gate(index):
    with contextlib.ExitStack() as stack:

        def open_gate(**network):
            engine = stack.enter_context(Engine(load_settings(), installing=True))
            relay = Relay(Judge(engine, Wanted(), Ledger(None)), Upstream(Network(**network)))
            proxy = stack.enter_context(contextlib.closing(Proxy(relay.answer)))
            client = stack.enter_context(httpx.Client(proxy=proxy.url, follow_redirects=True))
            return client, proxy, relay

        yield open_gate


def test_needs_the_password(index, open_gate):
    _, proxy, _ = open_gate()
    reply = httpx.get(index.url, proxy="http://" + proxy.url.partition("@")[2])
    assert (reply.status_code, index.requests) == (407, [])


def test_posts_pass_on_one_connection(index, open_gate):
    client, _, _ = open_gate()
    index.handler = lambda request: Response(200, request.body)
    assert [client.post(index.base, content=text).text for text in "ab"] == ["a", "b"]
    assert index.connections == 1
    assert "Proxy-Authorization" not in index.requests[0].headers


def test_every_way_to_a_blocked_file_is_refused(index, open_gate):
    client, _, _ = open_gate()
    url = index.add("zorblat-kit", age_days=2).url
    replies = {
        "/moved": Response(302, headers={"Location": url}),
        "/blob": Response(200, "x", {"Content-Disposition": "a; filename=zorblat_kit-1.0.zip"}),
    }
    index.handler = lambda request: replies.get(request.path)
    encoded = url.replace("zorblat_", "%5Aorblat%5f").replace(".whl", "%2Ewhl")
    for address in (url + ".metadata", url + "?a=b", encoded, *(index.base + p for p in replies)):
        assert client.get(address).status_code == 403, address
    assert client.head(url).status_code == 403
    assert not index.downloads("zorblat-kit")


def test_uses_the_users_proxy_unless_exempt(index, make_index, open_gate):
    corporate = make_index()
    for no_proxy in ((), ("127.0.0.1",)):
        client, _, _ = open_gate(proxies={"http": corporate.base}, no_proxy=no_proxy)
        client.get(index.url)
    assert [request.path for request in corporate.requests] == [index.url]
    assert len(index.requests) == 1


def test_a_fault_in_the_gate_refuses(index, open_gate, monkeypatch):
    client, _, relay = open_gate()
    url = index.add_established("harmless").url
    monkeypatch.setattr(Engine, "check", lambda *args, **options: 1 / 0)
    assert client.get(url).status_code == 403
    assert relay.failures and not index.downloads("harmless")
