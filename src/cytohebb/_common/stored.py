"""The format version of what we store."""

from typing import Any

from anndata import AnnData

# Raise it when a stored field changes its meaning or layout, and migrate the older ones in `read_entry`.
FORMAT_VERSION = 1
VERSION_KEY = "format_version"


def write_entry(adata: AnnData, key: str, entry: dict[str, Any]) -> None:
    """Store a result in ``uns[key]``, with its format version."""
    adata.uns[key] = entry | {VERSION_KEY: FORMAT_VERSION}


def read_entry(adata: AnnData, key: str) -> dict[str, Any]:
    """Return ``uns[key]``, or an empty dict if there is no such result. Refuse one from a later release."""
    entry = adata.uns.get(key)
    if not isinstance(entry, dict):
        return {}
    if entry.get(VERSION_KEY, FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {entry[VERSION_KEY]}, and this release of cytohebb reads up to "
            f"{FORMAT_VERSION}. Upgrade cytohebb, or delete that entry."
        )
    return entry
