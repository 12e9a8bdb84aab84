"""Writes out the dashboards and rules that the package ships."""

from pathlib import Path

from exporter.core.errors import SettingsError

# In a checkout these are links to grafana/ and prometheus/; a wheel holds their files.
SHIPPED = Path(__file__).with_name("shipped")
_PATTERNS = ("dashboards/*.json", "rules/*.yml", "optional-rules/*.yml")


def write(folder: Path, *, overwrite: bool) -> list[Path]:
    """The files written. Without `overwrite`, nothing is written if any file there differs."""
    shipped = {
        folder / path.relative_to(SHIPPED): path.read_bytes()
        for pattern in _PATTERNS
        for path in sorted(SHIPPED.glob(pattern))
    }
    try:
        for path, content in shipped.items():
            if not overwrite and path.exists() and path.read_bytes() != content:
                raise SettingsError(f"{path} differs from the shipped file: give --overwrite")
        for path, content in shipped.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise SettingsError(f"cannot write to {folder}: {error.strerror}") from None
    return list(shipped)
