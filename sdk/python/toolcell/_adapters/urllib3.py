"""urllib3's connections, and so those of requests, over wasi:http."""

import ssl
from typing import Any

from .. import _http


def _connect(connection: Any) -> None:
    if connection.proxy:
        _http.refuse_proxy()
    _http.connect(connection)


def _connect_securely(connection: Any) -> None:
    context = ssl.create_default_context(
        cafile=connection.ca_certs, capath=connection.ca_cert_dir, cadata=connection.ca_cert_data
    )
    if connection.cert_file:
        context.load_cert_chain(connection.cert_file)
    if getattr(connection, "assert_fingerprint", None):
        raise ssl.SSLError("a tool cannot pin a certificate, since Toolcell checks the certificates")
    _connect(connection)
    connection.is_verified = True


def adapt(urllib3: Any) -> None:
    urllib3.connection.HTTPConnection.connect = _connect
    urllib3.connection.HTTPSConnection.connect = _connect_securely
    # The host keeps connections open, so the pool has none to use again.
    urllib3.connectionpool.is_connection_dropped = lambda connection: True
