"""The part of the Prometheus exporter-toolkit's web configuration that the exporter supports."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from exporter.settings.values import Section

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
