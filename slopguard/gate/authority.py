"""One run's certificate authority. Its key never leaves this process's memory.

An installer reads its authorities as it starts, so every run needs the root, though many make no
request. Loading `cryptography.x509` to write it would be an eighth of what such a run costs. So
the two certificates of RFC 5280 are spelled out here, and the library makes keys and signatures.
"""

from __future__ import annotations

import os
import tempfile
from binascii import b2a_base64
from hashlib import sha256
from ipaddress import ip_address
from typing import TYPE_CHECKING

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

if TYPE_CHECKING:
    import ssl

_BOOLEAN, _INTEGER, _BITS, _OCTETS, _OID, _TEXT, _SEQUENCE, _SET = 1, 2, 3, 4, 6, 12, 48, 49
_UTC_TIME, _GENERALIZED_TIME = 23, 24
# These tags have their meaning from the field in which they stand.
_VERSION, _EXTENSIONS, _KEY_ID, _DNS_NAME, _IP_ADDRESS = 0xA0, 0xA3, 0x80, 0x82, 0x87


def _der(tag: int, *parts: bytes) -> bytes:
    size = len(content := b"".join(parts))
    digits = size.to_bytes((size.bit_length() + 7) // 8)
    return bytes([tag, size] if size < 128 else [tag, 128 + len(digits), *digits]) + content


def _oid(encoded: str) -> bytes:
    return _der(_OID, bytes.fromhex(encoded))


_TRUE = _der(_BOOLEAN, b"\xff")
_ECDSA_WITH_SHA256 = _der(_SEQUENCE, _oid("2a8648ce3d040302"))
_KEY_ON_P256 = _der(_SEQUENCE, _oid("2a8648ce3d0201"), _oid("2a8648ce3d030107"))
_ORGANISATION, _SERVER_AUTH = _oid("55040a"), _oid("2b06010505070301")
_SUBJECT_KEY, _KEY_USAGE, _ALT_NAME = _oid("551d0e"), _oid("551d0f"), _oid("551d11")
_CONSTRAINTS, _AUTHORITY_KEY, _EXTENDED_USAGE = _oid("551d13"), _oid("551d23"), _oid("551d25")
_SIGNS_CERTIFICATES, _SIGNS_HANDSHAKES = _der(_BITS, b"\x01\x06"), _der(_BITS, b"\x07\x80")
# The key ends with the run, so a wrong clock need not matter.
_ALWAYS = _der(_UTC_TIME, b"000101000000Z"), _der(_GENERALIZED_TIME, b"30000101000000Z")


class Authority:
    def __init__(self) -> None:
        self._root = _Subject()
        self.certificate = self._issue(
            self._root,
            _extension(_CONSTRAINTS, _der(_SEQUENCE, _TRUE), critical=True),
            _extension(_KEY_USAGE, _SIGNS_CERTIFICATES, critical=True),
        )

    def configure(self, context: ssl.SSLContext, host: str) -> None:
        """Give a server's context a certificate for this host."""
        from cryptography.hazmat.primitives import serialization as form

        try:
            name = _der(_IP_ADDRESS, ip_address(host).packed)
        except ValueError:
            name = _der(_DNS_NAME, host.encode())
        certificate = self._issue(
            server := _Subject(),
            _extension(_ALT_NAME, _der(_SEQUENCE, name)),
            _extension(_KEY_USAGE, _SIGNS_HANDSHAKES, critical=True),
            _extension(_EXTENDED_USAGE, _der(_SEQUENCE, _SERVER_AUTH)),
        )
        key = server.key.private_bytes(
            form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()
        )
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            with open(path := os.path.join(folder, "host.pem"), "wb") as file:
                file.write(key + certificate)
            context.load_cert_chain(path)

    def _issue(self, subject: _Subject, *extensions: bytes) -> bytes:
        """In PEM form."""
        identifiers = (
            _extension(_SUBJECT_KEY, _der(_OCTETS, subject.key_id)),
            _extension(_AUTHORITY_KEY, _der(_SEQUENCE, _der(_KEY_ID, self._root.key_id))),
        )
        signed = _der(
            _SEQUENCE,
            _der(_VERSION, _der(_INTEGER, b"\x02")),  # It stands for version 3.
            _der(_INTEGER, b"\x01" + subject.key_id),  # The serial number.
            _ECDSA_WITH_SHA256,
            self._root.name,
            _der(_SEQUENCE, *_ALWAYS),
            subject.name,
            subject.public_key,
            _der(_EXTENSIONS, _der(_SEQUENCE, *identifiers, *extensions)),
        )
        signature = self._root.key.sign(signed, ec.ECDSA(SHA256()))
        whole = _der(_SEQUENCE, signed, _ECDSA_WITH_SHA256, _der(_BITS, b"\0", signature))
        lines = (b2a_base64(whole[start : start + 48]) for start in range(0, len(whole), 48))
        return b"-----BEGIN CERTIFICATE-----\n%s-----END CERTIFICATE-----\n" % b"".join(lines)


class _Subject:
    """A new key, and a name of its own: an install inside another's build trusts both roots."""

    def __init__(self) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        numbers = self.key.public_key().public_numbers()
        point = b"\x04" + numbers.x.to_bytes(32) + numbers.y.to_bytes(32)
        self.public_key = _der(_SEQUENCE, _KEY_ON_P256, _der(_BITS, b"\0", point))
        self.key_id = sha256(point).digest()[:16]
        text = _der(_TEXT, f"slopguard, for one run: {self.key_id.hex()}".encode())
        self.name = _der(_SEQUENCE, _der(_SET, _der(_SEQUENCE, _ORGANISATION, text)))


def _extension(kind: bytes, value: bytes, *, critical: bool = False) -> bytes:
    return _der(_SEQUENCE, kind, _TRUE if critical else b"", _der(_OCTETS, value))
