"""What `--web.config.file` demands: TLS and passwords, kept up to date as the files change."""

import ipaddress
import logging
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import msgspec
from msgspec import Meta, Struct

from exporter.core.errors import SettingsError, SourceError
from exporter.core.files import read_text
from exporter.core.settings import Section
from exporter.settings.loading import load_yaml

TlsVersion = Literal["TLS12", "TLS13"]
_HeaderText = Annotated[str, Meta(pattern=r"^[ -~]*\Z")]
_BCRYPT_HASH = re.compile(
    r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}"
)


class TlsConfig(Struct, frozen=True):
    cert_file: Path
    key_file: Path
    client_auth_type: Literal[
        "NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"
    ] = "NoClientCert"
    client_ca_file: Path | None = None
    client_allowed_sans: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    min_version: TlsVersion = "TLS12"
    max_version: TlsVersion = "TLS13"
    cipher_suites: tuple[str, ...] = ()
    prefer_server_cipher_suites: bool = True

    def __post_init__(self) -> None:
        if (self.client_auth_type == "NoClientCert") != (self.client_ca_file is None):
            raise ValueError(
                "client_ca_file and client_auth_type: RequireAndVerifyClientCert need each other"
            )
        if self.client_allowed_sans and not self.requires_certificate:
            raise ValueError(
                "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"
            )
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version")

    @property
    def requires_certificate(self) -> bool:
        return self.client_auth_type == "RequireAndVerifyClientCert"


class Headers(Section, frozen=True):
    content_security_policy: _HeaderText = ""
    strict_transport_security: _HeaderText = ""
    x_content_type_options: Literal["", "nosniff"] = ""
    x_frame_options: Literal["", "deny", "sameorigin"] = ""
    x_xss_protection: _HeaderText = ""


class HttpConfig(Struct, frozen=True):
    http2: bool = False
    headers: Headers = Headers()

    def __post_init__(self) -> None:
        if self.http2:
            raise ValueError("http2 is not supported: remove it, or set it to false")


class WebConfig(Struct, frozen=True):
    tls_server_config: TlsConfig | None = None
    http_server_config: HttpConfig = HttpConfig()
    basic_auth_users: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if self.basic_auth_users == {}:
            raise ValueError("basic_auth_users has no user with a hash: add one, or remove it")
        for user, hashed in (self.basic_auth_users or {}).items():
            # Neither is quoted back: a misplaced password may be in either.
            if not user or ":" in user:
                raise ValueError("basic_auth_users: a name is empty or holds a colon")
            if not _BCRYPT_HASH.fullmatch(hashed):
                raise ValueError(
                    "basic_auth_users: a value is not a bcrypt hash; "
                    "make one with 'hpc-exporter hash-password'"
                )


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


log = logging.getLogger(__name__)

LOOK_INTERVAL = 1.0

_Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class WebPolicy:
    """One reading of the file."""

    config: WebConfig
    context: ssl.SSLContext | None = None

    @property
    def requires_certificate(self) -> bool:
        tls = self.config.tls_server_config
        return tls is not None and tls.requires_certificate

    @property
    def authenticates(self) -> bool:
        return bool(self.config.basic_auth_users) or self.requires_certificate

    @property
    def scheme(self) -> str:
        return "https" if self.context else "http"

    @property
    def headers(self) -> dict[str, str]:
        named = msgspec.to_builtins(self.config.http_server_config.headers)
        return {name.title(): value for name, value in named.items() if value}


class Security:
    """SettingsError if the file cannot be used at the start; later, the last good one stays."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._stamps: dict[Path, _Stamp] = {}
        self.policy = self._load(path) if path else WebPolicy(WebConfig())

    def follow_changes(self) -> None:
        """Until the exit, on a thread of its own: the files' mount may hang."""
        if self._path:
            threading.Thread(target=self._watch, args=(self._path,), daemon=True).start()

    def _watch(self, path: Path) -> None:
        while True:
            time.sleep(LOOK_INTERVAL)
            if any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
                self._reload(path)

    def _reload(self, path: Path) -> None:
        try:
            policy = self._load(path)
            if policy.scheme != self.policy.scheme:
                raise SettingsError(f"{path}: turning TLS on or off needs a restart")
            # What PrivateData hides is published on the strength of that authentication.
            if self.policy.authenticates and not policy.authenticates:
                raise SettingsError(f"{path}: ending all authentication needs a restart")
        except SettingsError as error:
            log.error("%s; the previous web configuration stays in use", error)
        else:
            self.policy = policy
            log.info("read %s and its certificates again", path)

    def _load(self, path: Path) -> WebPolicy:
        # Each stamp is taken before its file is read, so a change in between is seen next time.
        self._stamps = {path: _stamp(path)}
        config = load_yaml(path, WebConfig)
        if config == WebConfig():
            raise SettingsError(f"{path} sets nothing: add tls_server_config or basic_auth_users")
        if not (tls := config.tls_server_config):
            return WebPolicy(config)
        for file in filter(None, (tls.cert_file, tls.key_file, tls.client_ca_file)):
            self._stamps[path.parent / file] = _stamp(path.parent / file)
        return WebPolicy(config, make_context(tls, path.parent))


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
