"""Stands for `ssl`. Toolcell makes the TLS connections, so a context only holds settings."""

import enum
import os
from typing import Any, NoReturn

# urllib3 refuses to load beside anything else.
OPENSSL_VERSION = "OpenSSL is not in this component: Toolcell makes its TLS connections"
OPENSSL_VERSION_INFO = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
HAS_ALPN = HAS_SNI = HAS_NEVER_CHECK_COMMON_NAME = HAS_TLSv1_2 = HAS_TLSv1_3 = True

PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLSv1_2 = 5
PROTOCOL_TLS_CLIENT = 16
PROTOCOL_TLS_SERVER = 17


class VerifyMode(enum.IntEnum):
    CERT_NONE = 0
    CERT_OPTIONAL = 1
    CERT_REQUIRED = 2


class VerifyFlags(enum.IntFlag):
    VERIFY_DEFAULT = 0
    VERIFY_X509_STRICT = 0x20
    VERIFY_X509_PARTIAL_CHAIN = 0x80000


class Options(enum.IntFlag):
    OP_NO_SSLv2 = 0
    OP_NO_TICKET = 0x4000
    OP_NO_COMPRESSION = 0x20000
    OP_NO_SSLv3 = 0x2000000
    OP_NO_TLSv1 = 0x4000000
    OP_NO_TLSv1_1 = 0x10000000


class TLSVersion(enum.IntEnum):
    MINIMUM_SUPPORTED = -2
    MAXIMUM_SUPPORTED = -1
    TLSv1 = 0x301
    TLSv1_1 = 0x302
    TLSv1_2 = 0x303
    TLSv1_3 = 0x304


class Purpose(enum.Enum):
    SERVER_AUTH = enum.auto()
    CLIENT_AUTH = enum.auto()


globals().update({**VerifyMode.__members__, **VerifyFlags.__members__, **Options.__members__})


class SSLError(OSError): ...


class SSLCertVerificationError(SSLError, ValueError): ...


class SSLEOFError(SSLError): ...


class SSLSyscallError(SSLError): ...


class SSLWantReadError(SSLError): ...


class SSLWantWriteError(SSLError): ...


class SSLZeroReturnError(SSLError): ...


CertificateError = SSLCertVerificationError


def _no_tls(*arguments: object, **options: object) -> NoReturn:
    raise SSLError("a component cannot speak TLS itself; make HTTPS requests with urllib, requests or httpx")


class SSLSocket:
    __init__ = _no_tls


class SSLObject:
    __init__ = _no_tls


class MemoryBIO:
    __init__ = _no_tls


class SSLSession:
    __init__ = _no_tls


class SSLContext:
    check_hostname = True
    verify_mode = VerifyMode.CERT_REQUIRED
    verify_flags = VerifyFlags.VERIFY_DEFAULT
    options = Options.OP_NO_SSLv3
    minimum_version = TLSVersion.TLSv1_2
    maximum_version = TLSVersion.MAXIMUM_SUPPORTED
    post_handshake_auth = None
    wrap_socket = wrap_bio = _no_tls

    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT) -> None:
        self.protocol = protocol

    def load_verify_locations(self, cafile: Any = None, capath: object = None, cadata: object = None) -> None:
        """Accepts only certifi's public authorities. To ignore a narrower choice would trust more than was asked."""
        if capath or cadata or (cafile and not os.fsdecode(cafile).endswith("/certifi/cacert.pem")):
            raise SSLError("a tool cannot choose certificate authorities, since Toolcell checks the certificates")

    def load_cert_chain(self, *arguments: object, **options: object) -> NoReturn:
        raise SSLError("a tool cannot present a client certificate; run this server with `toolcell add pypi:`")

    def _left_to_the_host(self, *arguments: object, **options: object) -> None:
        pass

    load_default_certs = set_default_verify_paths = set_alpn_protocols = set_ciphers = _left_to_the_host


def create_default_context(purpose: Purpose = Purpose.SERVER_AUTH, **authorities: object) -> SSLContext:
    context = SSLContext()
    context.load_verify_locations(**authorities)
    return context


_create_default_https_context = _create_unverified_context = create_default_context
