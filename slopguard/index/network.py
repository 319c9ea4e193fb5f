"""The user's proxy and TLS settings, from the environment and pip's configuration."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from slopguard.core.errors import UsageError
from slopguard.store.disk import home_dir
from slopguard.store.installer_config import pip_options

if TYPE_CHECKING:
    import ssl

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_loading = threading.Lock()


@dataclass(frozen=True, slots=True)
class Network:
    proxies: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By scheme, or under "all". They may hold credentials."""
    no_proxy: tuple[str, ...] = ()
    ca_bundles: tuple[str, ...] = ()
    """Files or folders, trusted besides the system's authorities."""
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    """`host` or `host:port`, whose certificates go unchecked."""

    def proxy_for(self, scheme: str, host: str, port: int) -> str | None:
        proxy = self.proxies.get(scheme) or self.proxies.get("all")
        if not proxy or any(_exempts(entry, host.lower(), port) for entry in self.no_proxy):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def verifies(self, host: str, port: int) -> bool:
        named = map(_host_and_port, self.trusted_hosts)
        return not any(entry in ((host.lower(), None), (host.lower(), port)) for entry in named)

    def ssl_context(self, host: str, port: int) -> ssl.SSLContext:
        """Shared, so not to be changed. Raises UsageError for an unusable certificate file."""
        with _loading:
            return _ssl_context(self.verifies(host, port), self.ca_bundles, self.client_cert)

    def load_ahead(self) -> None:
        """OpenSSL reads the authorities while modules load. A fault is reported at their use."""

        def load() -> None:
            with suppress(UsageError):
                self.ssl_context("", 443)

        threading.Thread(target=load).start()


def load_network(options: Mapping[str, str] | None = None) -> Network:
    """`options` are pip's, by long name; by default those of its configuration."""
    if options is None:
        options = pip_options()
    # As in pip, its own proxy setting replaces the environment's, exemptions included.
    proxies = {"all": options["proxy"]} if options.get("proxy") else _system_proxies()
    # Inside a guarded build, pip's setting names the outer gate without its password.
    if (outer := os.environ.get("https_proxy")) and options.get("proxy") == without_login(outer):
        proxies = {"all": outer}
    bundles = (options.get("cert"), *map(os.environ.get, _CA_VARIABLES), *_ca_folders())
    client_cert = options.get("client-cert") or os.environ.get("SSL_CLIENT_CERT")
    trusted = f"{options.get('trusted-host', '')} {os.environ.get('UV_INSECURE_HOST', '')}"
    return Network(
        no_proxy=tuple(proxies.pop("no", "").lower().replace(",", " ").split()),
        proxies=proxies,
        ca_bundles=tuple(dict.fromkeys(os.path.expanduser(path) for path in bundles if path)),
        client_cert=os.path.expanduser(client_cert) if client_cert else None,
        trusted_hosts=tuple(trusted.split()),
    )


def netrc_credentials(host: str, *, or_default: bool) -> tuple[str, str] | None:
    import netrc

    chosen = os.environ.get("NETRC")
    for path in [chosen] if chosen else [str(home_dir() / each) for each in (".netrc", "_netrc")]:
        try:
            hosts = netrc.netrc(os.path.expanduser(path)).hosts
        except (OSError, ValueError, netrc.NetrcParseError):
            continue
        entry = hosts.get(host) or (hosts.get("default") if or_default else None)
        return (entry[0] or entry[1] or "", entry[2] or "") if entry else None
    return None


def without_login(proxy: str) -> str:
    scheme, slashes, rest = proxy.rpartition("://")
    return scheme + slashes + rest.rpartition("@")[2]


def _ca_folders() -> list[str]:
    """A list like PATH. As in OpenSSL, a folder that is not there is passed over."""
    listed = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    return [folder for folder in listed if os.path.exists(os.path.expanduser(folder))]


def _system_proxies() -> dict[str, str]:
    if sys.platform == "linux" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}  # There is no other source, and urllib.request is slow to load.
    from urllib.request import getproxies

    return getproxies()


def _host_and_port(entry: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        return parts.hostname, parts.port
    except ValueError:
        return None, None


def _exempts(entry: str, host: str, port: int) -> bool:
    from ipaddress import ip_address, ip_network

    if entry == "*":
        return True
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        domain, only_port = _host_and_port(entry.lstrip("*."))
    return bool(domain) and only_port in (None, port) and f".{host}".endswith(f".{domain}")


def _unhashed_certificates(folder: str) -> list[str]:
    """OpenSSL finds only those that `openssl rehash` has linked, but uv reads every file."""
    names = os.listdir(folder)
    if any(name.endswith(".0") for name in names):
        return []
    return [os.path.join(folder, name) for name in names]


@cache
def _ssl_context(verify: bool, bundles: tuple[str, ...], client_cert: str | None) -> ssl.SSLContext:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    system = ssl.get_default_verify_paths()
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    else:
        if not system.cafile or sys.platform != "linux":
            import certifi

            # This Python may have no authorities of its own.
            context = ssl.create_default_context(cafile=certifi.where())
        context.load_default_certs()
    path = None
    try:
        for path in bundles if verify else ():
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
                for file in _unhashed_certificates(path):
                    with suppress(OSError):  # The folder may hold keys and notes too.
                        context.load_verify_locations(cafile=file)
            else:
                context.load_verify_locations(cafile=path)
        if path := client_cert:
            # With no password given, OpenSSL would prompt for an encrypted key's.
            context.load_cert_chain(path, password="")
    except OSError as error:
        raise UsageError(f"the certificate file {path} cannot be used: {error.strerror}") from None
    return context
