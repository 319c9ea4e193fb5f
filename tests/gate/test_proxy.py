import contextlib
import gzip
import ssl
import zlib
from base64 import b64encode

import httpx
import pytest
from cryptography import x509

from slopguard.core.model import Purpose
from slopguard.gate.authority import Authority
from slopguard.gate.listener import Listener
from slopguard.gate.proxy import Proxy
from slopguard.index.network import Network, without_login
from slopguard.session import Session
from slopguard.store.config.loading import load_settings
from tests.gate.in_process import relay_for
from tests.support.server import Response


@pytest.fixture
def open_gate(index):
    with contextlib.ExitStack() as stack:

        def open_gate(**network):
            session = stack.enter_context(Session(load_settings(), Purpose.INSTALL))
            listener = Listener(lambda client: proxy.connect(client))
            stack.callback(listener.close)
            relay = relay_for(session, listener.failures, network=Network(**network))
            proxy = Proxy(relay.answer, Authority(), listener)
            client = stack.enter_context(httpx.Client(proxy=listener.url, follow_redirects=True))
            return client, listener

        yield open_gate


def test_needs_the_password(index, open_gate):
    _, proxy = open_gate()
    reply = httpx.get(index.url, proxy="http://" + proxy.url.partition("@")[2])
    assert (reply.status_code, index.requests) == (407, [])


@pytest.mark.parametrize("tls", [False, True])
def test_the_password_may_come_as_pip_sends_it(index, make_index, open_gate, ca_file, tls):
    _, proxy = open_gate(ca_bundles=(str(ca_file),))
    other = make_index(tls=tls)

    def ask(data, url=other.url):
        agent = {"User-Agent": f'pip/1 {{"ci":null,"user_data":"{data}"}}'}
        return httpx.get(url, proxy=without_login(proxy.url), headers=agent, verify=False)

    assert (ask("0" * 32).status_code, ask("").status_code, other.requests) == (407, 407, [])
    assert ask(proxy.password).status_code == ask(f"{proxy.password}mine").status_code == 200
    assert [request.headers["User-Agent"] for request in other.requests] == [
        'pip/1 {"ci":null}',
        'pip/1 {"ci":null,"user_data":"mine"}',
    ]


def test_posts_pass_on_one_connection(index, open_gate):
    client, _ = open_gate()
    index.handler = lambda request: Response(200, request.body)
    assert [client.post(index.base, content=text).text for text in "ab"] == ["a", "b"]
    assert index.connections == 1
    assert "Proxy-Authorization" not in index.requests[0].headers


def test_every_way_to_a_blocked_file_is_refused(index, open_gate):
    client, _ = open_gate()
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
        client, _ = open_gate(proxies={"http": corporate.base}, no_proxy=no_proxy)
        client.get(index.url)
    assert [request.path for request in corporate.requests] == [index.url]
    assert len(index.requests) == 1


def test_a_fault_in_the_gate_refuses(index, open_gate, monkeypatch):
    client, proxy = open_gate()
    url = index.add_established("harmless").url
    monkeypatch.setattr(Session, "check", lambda *args, **options: 1 / 0)
    assert client.get(url).status_code == 403
    assert proxy.failures and not index.downloads("harmless")


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ],
)
def test_links_are_learnt_from_a_compressed_page(index, open_gate, coding, pack):
    client, _ = open_gate()
    index.add("zorblat-kit", age_days=2)
    page = b'<a href="/blob">zorblat_kit-1.0.tar.gz</a>'
    headers = {"Content-Type": "text/html", "Content-Encoding": coding}
    replies = {"/other/zorblat-kit/": Response(200, pack(page), headers), "/blob": Response(200)}
    index.handler = lambda request: replies.get(request.path)
    assert client.get(index.base + "/other/zorblat-kit/").content == page
    assert client.get(index.base + "/blob").status_code == 403


def test_the_address_and_the_proxys_login_go_out_as_given(index, make_index, open_gate):
    corporate = make_index()
    client, _ = open_gate(proxies={"http": corporate.base.replace("://", "://me:a%40b@")})
    client.get(address := index.base + "/a;b%2Fc?d=%20e")
    [request] = corporate.requests
    assert request.path == address
    assert request.headers["Proxy-Authorization"] == "Basic " + b64encode(b"me:a@b").decode()


@pytest.mark.parametrize("address", ["ftp://me:secret@proxy.test", "http://me:secret/@proxy.test"])
def test_an_unusable_proxy_setting(index, open_gate, address):
    client, proxy = open_gate(proxies={"http": address})
    reply = client.get(index.url)
    assert (reply.status_code, index.requests, proxy.failures) == (502, [], [])
    assert "proxy setting" in reply.reason_phrase and "secret" not in reply.reason_phrase


def handshake(trusted, issuer, issued_for, host):
    """The certificate as a client sees it, by the strict rules of Python 3.13."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.configure(server, issued_for)
    client = ssl.create_default_context(cadata=b"".join(e.certificate for e in trusted).decode())
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, True)
    for end in ends * 2:
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return x509.load_der_x509_certificate(ends[0].getpeercert(binary_form=True))


@pytest.mark.parametrize(
    "host", ["index.test", "under_score.test", "127.0.0.1", "::1", f"{'a' * 60}." * 4 + "test"]
)
def test_the_certificate_is_valid_for_the_host(host):
    outer, inner = Authority(), Authority()
    leaf = handshake([outer, inner], inner, host, host)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(each.value) for each in names] == [host]
    assert not leaf.extensions.get_extension_for_class(x509.KeyUsage).value.key_cert_sign
    root = x509.load_pem_x509_certificate(inner.certificate)
    root.verify_directly_issued_by(root)
    assert root.extensions.get_extension_for_class(x509.BasicConstraints).value.ca


def test_a_certificate_serves_no_other_host_or_run():
    ours = Authority()
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake([ours], ours, "index.test", "other.test")
    with pytest.raises(ssl.SSLCertVerificationError, match="issuer"):
        handshake([Authority()], ours, "index.test", "index.test")
