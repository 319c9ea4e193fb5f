"""The user's proxy and TLS settings, from the environment and pip's configuration."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from slopguard.core.errors import UsageError
from slopguard.store.disk import home_dir
from slopguard.store.installer_config import pip_options

if TYPE_CHECKING:
    import ssl

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_HAS_OWN_STORES = sys.platform in ("darwin", "win32")
"""These keep authorities and proxies where OpenSSL and the variables do not show them."""
_loading = threading.Lock()


@dataclass(frozen=True, slots=True)
class Network:
    proxies: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By scheme, or under "all". They may hold credentials."""
    no_proxy: tuple[str, ...] = ()
    is_system_proxy: bool = False
    """The proxies come from the settings of macOS or Windows, which list their own exceptions."""
    ca_bundles: tuple[str, ...] = ()
    """Files or folders, trusted besides the system's authorities."""
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    """`host` or `host:port`, whose certificates go unchecked."""

    def proxy_for(self, scheme: str, host: str, port: int) -> str | None:
        proxy = self.proxies.get(scheme) or self.proxies.get("all")
        if not proxy or any(_exempts(entry, host.lower(), port) for entry in self.no_proxy):
            return None
        if self.is_system_proxy:
            from urllib.request import proxy_bypass

            if proxy_bypass(host):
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
        is_system_proxy=not (options.get("proxy") or _has_proxy_variables()),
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


def allow_open_files(wanted: int) -> int:
    """Raises the process's limit as far as it may and needs to. Returns how many it may have."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            except (OSError, ValueError):  # macOS has a lower ceiling than it reports.
                return soft
    return wanted


def without_login(proxy: str) -> str:
    scheme, slashes, rest = proxy.rpartition("://")
    return scheme + slashes + rest.rpartition("@")[2]


def _ca_folders() -> list[str]:
    """A list like PATH. As in OpenSSL, a folder that is not there is passed over."""
    listed = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    return [folder for folder in listed if os.path.exists(os.path.expanduser(folder))]


def _has_proxy_variables() -> bool:
    return any(value and name.lower().endswith("_proxy") for name, value in os.environ.items())


def _system_proxies() -> dict[str, str]:
    if not (_HAS_OWN_STORES or _has_proxy_variables()):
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


def _certificates_to_load(folder: str) -> list[str]:
    """OpenSSL finds those that `openssl rehash` has linked, and truststore none. uv reads all."""
    names = os.listdir(folder)
    if not _HAS_OWN_STORES and any(name.endswith(".0") for name in names):
        return []
    return [os.path.join(folder, name) for name in names]


@cache
def _ssl_context(verify: bool, bundles: tuple[str, ...], client_cert: str | None) -> ssl.SSLContext:
    import ssl

    if verify and _HAS_OWN_STORES:
        from slopguard.index.system_trust import SystemTrust

        return SystemTrust(partial(_load_certificates, bundles, client_cert))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    else:
        if not ssl.get_default_verify_paths().cafile:
            import certifi

            # This Python may have no authorities of its own.
            context = ssl.create_default_context(cafile=certifi.where())
        context.load_default_certs()
    _load_certificates(bundles if verify else (), client_cert, context)
    return context


def _load_certificates(
    bundles: tuple[str, ...], client_cert: str | None, context: ssl.SSLContext
) -> None:
    path = None
    try:
        for path in bundles:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
                for file in _certificates_to_load(path):
                    with suppress(OSError):  # The folder may hold keys and notes too.
                        context.load_verify_locations(cafile=file)
            else:
                context.load_verify_locations(cafile=path)
        if path := client_cert:
            # With no password given, OpenSSL would prompt for an encrypted key's.
            context.load_cert_chain(path, password="")
    except OSError as error:
        raise UsageError(f"the certificate file {path} cannot be used: {error.strerror}") from None
