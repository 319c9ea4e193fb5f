"""One run's certificate authority. Its key never leaves this process's memory.

An installer reads its authorities as it starts, so every run needs the root, though many make no
request. trustme would write the certificates too, but rejects the underscores of intranet names.
"""

from __future__ import annotations

import os
import tempfile
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

if TYPE_CHECKING:
    import ssl

# The key ends with the run, so a wrong clock need not matter. macOS, which verifies for pip, allows
# so long a life only to a certificate that starts before July 2019.
_FROM, _UNTIL = datetime(2000, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._issue(
            self._key, x509.BasicConstraints(ca=True, path_length=None), _usage(is_root=True)
        )

    def configure(self, context: ssl.SSLContext, host: str) -> None:
        """Give a server's context a certificate for this host."""
        try:
            name: x509.GeneralName = x509.IPAddress(ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._issue(
            key,
            x509.SubjectAlternativeName([name]),
            x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]),
            _usage(is_root=False),
        )
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            with open(path := os.path.join(folder, "host.pem"), "wb") as file:
                file.write(secret + certificate)
            context.load_cert_chain(path)

    def _issue(self, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        """In PEM form."""
        own, roots = key.public_key(), self._key.public_key()
        builder = x509.CertificateBuilder(
            issuer_name=_name_of(roots),
            subject_name=_name_of(own),
            public_key=own,
            serial_number=x509.random_serial_number(),
            not_valid_before=_FROM,
            not_valid_after=_UNTIL,
        )
        for each in (
            x509.SubjectKeyIdentifier.from_public_key(own),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(roots),
            *extensions,
        ):
            is_critical = isinstance(each, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(each, critical=is_critical)
        return builder.sign(self._key, SHA256()).public_bytes(Encoding.PEM)


def _name_of(key: ec.EllipticCurvePublicKey) -> x509.Name:
    """Each key has its own: an install inside another's build trusts both roots."""
    key_id = x509.SubjectKeyIdentifier.from_public_key(key).digest[:16].hex()
    text = f"slopguard, for one run: {key_id}"
    return x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, text)])


def _usage(*, is_root: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not is_root,
        key_cert_sign=is_root,
        crl_sign=is_root,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
