"""A private certificate authority, for servers on loopback."""

from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
DATES = datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


class Authority:
    """`path` is its own certificate, for clients to trust. The extensions are those that Python 3.13 insists on."""

    def __init__(self, folder):
        self.path, self.key = folder / "authority.pem", ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
        own = self._sign("Authority", self.key, x509.BasicConstraints(True, None), signs_certificates)
        self.path.write_bytes(own)

    def issue(self, name=LOOPBACK):
        """A file that holds a server's certificate and its key."""
        key, path = ec.generate_private_key(ec.SECP256R1()), self.path.with_name("server.pem")
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path.write_bytes(self._sign("Server", key, x509.SubjectAlternativeName([name])) + private)
        return path

    def _sign(self, subject, key, *extensions):
        names = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("Authority", subject))
        builder = x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), *DATES)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)
