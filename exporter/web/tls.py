"""The server's side of TLS."""

import ipaddress
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from exporter.core.errors import SettingsError, SourceError
from exporter.core.files import read_text
from exporter.web.config_file import TlsConfig

MAX_PEM_BYTES = 4 << 20

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_VERIFY_MODES = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
# Go's names to OpenSSL's, for the TLS 1.2 suites that are still thought safe.
_SUITES = {
    f"TLS_ECDHE_{key}_WITH_{go}": f"ECDHE-{key}-{openssl}"
    for key in ("ECDSA", "RSA")
    for go, openssl in {
        "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
        "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
        "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    }.items()
}


class CurrentContext(ssl.SSLContext):
    """Gives each new connection to `current()`, since a listener cannot change its context."""

    current: Callable[[], ssl.SSLContext]

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self.current().wrap_bio(*arguments, **options)


def make_context(config: TlsConfig, folder: Path) -> ssl.SSLContext:
    """Relative paths start at `folder`. SettingsError names a file that cannot be used."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = _VERSIONS[config.min_version]
    context.maximum_version = _VERSIONS[config.max_version]
    context.verify_mode = _VERIFY_MODES[config.client_auth_type]
    if not config.prefer_server_cipher_suites:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    if unknown := [name for name in config.cipher_suites if name not in _SUITES]:
        raise SettingsError(
            f"cipher_suites: {unknown[0][:64]} is not supported; choose among {', '.join(_SUITES)}"
        )
    context.set_ciphers(":".join(_SUITES[name] for name in config.cipher_suites or _SUITES))
    _load_identity(context, folder / config.cert_file, folder / config.key_file)
    if config.client_ca_file:
        _need_pem(authority := folder / config.client_ca_file, "CERTIFICATE")
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, it need not be a root
        try:
            context.load_verify_locations(authority)
        except OSError:
            raise SettingsError(f"{authority} holds a damaged certificate") from None
    return context


def alternative_names(certificate: Mapping[str, Any]) -> set[str]:
    """The DNS, IP, e-mail and URI names of a verified certificate, spelt as Go spells them."""
    return {
        str(ipaddress.ip_address(name)) if kind == "IP Address" else name
        for kind, name in certificate.get("subjectAltName", ())
        if kind in ("DNS", "IP Address", "email", "URI")
    }


def _load_identity(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    def refuse_passphrase() -> NoReturn:
        raise SettingsError(f"{key} is encrypted: remove its passphrase with 'openssl pkey'")

    _need_pem(certificate, "CERTIFICATE")
    _need_pem(key, "PRIVATE KEY")
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except OSError as error:
        reason = (getattr(error, "reason", None) or "damaged PEM").lower().replace("_", " ")
        raise SettingsError(f"cannot use {certificate} with the key {key}: {reason}") from None


def _need_pem(path: Path, kind: str) -> None:
    """OpenSSL's own errors do not say which file is at fault."""
    try:
        if f"{kind}-----" not in read_text(path, MAX_PEM_BYTES):
            raise SettingsError(f"{path} holds no {kind.lower()} in PEM form")
    except SourceError as error:
        raise SettingsError(str(error)) from None
