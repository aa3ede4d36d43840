from types import SimpleNamespace

import pytest
import trustme


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """The files of an authority, and of a server on loopback and a client that it has signed."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    files = SimpleNamespace(**{name: folder / f"{name}.pem" for name in ("authority", "server", "client", "key")})
    authority.cert_pem.write_to_path(files.authority)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(files.server)
    client = authority.issue_cert("client.example")
    client.cert_chain_pems[0].write_to_path(files.client)
    client.private_key_pem.write_to_path(files.key)
    return files
