"""What the MCP SDK imports and a component lacks: `fcntl` for real pipes, and a cipher for request state."""

from types import SimpleNamespace
from typing import NoReturn


class _InvalidTag(Exception):
    pass


class _NoCipher:
    """It keeps no key, so none that the SDK draws can be used from a snapshot."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    def derive(self, secret: bytes) -> bytes:
        return bytes(32)

    def encrypt(self, *arguments: object) -> NoReturn:
        raise NotImplementedError("a component cannot seal request state; run this server with `toolcell add pypi:`")

    decrypt = encrypt


STAND_INS = {
    "fcntl": SimpleNamespace(),
    "cryptography.exceptions": SimpleNamespace(InvalidTag=_InvalidTag),
    "cryptography.hazmat.primitives.ciphers.aead": SimpleNamespace(AESGCM=_NoCipher),
    "cryptography.hazmat.primitives.hashes": SimpleNamespace(SHA256=_NoCipher),
    "cryptography.hazmat.primitives.kdf.hkdf": SimpleNamespace(HKDF=_NoCipher),
}
