"""What `--web.config.file` demands, kept up to date as it and its certificates change."""

import logging
import ssl
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from exporter.core.errors import SettingsError
from exporter.settings.loading import load_yaml
from exporter.web.config_file import WebConfig
from exporter.web.tls import make_context

log = logging.getLogger(__name__)

LOOK_INTERVAL = 1.0

_Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Policy:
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
        self.policy = self._load(path) if path else Policy(WebConfig())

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

    def _load(self, path: Path) -> Policy:
        # Each stamp is taken before its file is read, so a change in between is seen next time.
        self._stamps = {path: _stamp(path)}
        config = load_yaml(path, WebConfig)
        if config == WebConfig():
            raise SettingsError(f"{path} sets nothing: add tls_server_config or basic_auth_users")
        if not (tls := config.tls_server_config):
            return Policy(config)
        for file in filter(None, (tls.cert_file, tls.key_file, tls.client_ca_file)):
            self._stamps[path.parent / file] = _stamp(path.parent / file)
        return Policy(config, make_context(tls, path.parent))


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
