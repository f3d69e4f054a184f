"""Downloading a public file once, into a cache."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    """An address and, where one is published, the hash under which git knows the file."""

    url: str
    git_hash: str | None = None

    @property
    def name(self) -> str:
        """The file's name, at its source and in the cache."""
        return self.url.rpartition("/")[2]

    def differs_from(self, path: Path) -> bool:
        """Tell whether a copy fails the checksum."""
        if self.git_hash is None:
            return False
        prefix = f"blob {path.stat().st_size}\0".encode()
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha1(prefix)).hexdigest() != self.git_hash


def fetch(remote: RemoteFile) -> Path:
    """Return the cached file, after downloading it if it is not there yet."""
    import pooch

    cache = Path(os.environ.get("CYTOHEBB_CACHE") or pooch.os_cache("cytohebb")).expanduser()
    remedy = f"Download it in another way and save it as {cache / remote.name}, or pass its location as path=."

    def download(url: str, target: str, registry: Any) -> None:
        # pooch knows no git hashes. An error from here keeps the file out of its cache all the same.
        pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)(url, target, registry)
        if remote.differs_from(Path(target)) or (remote.name.endswith(".zip") and not is_zipfile(target)):
            raise OSError("what arrived fails its checksum")

    try:
        return Path(pooch.retrieve(remote.url, None, fname=remote.name, path=cache, downloader=download))
    except OSError as error:
        raise OSError(f"Cannot download {remote.url}: {error}\n{remedy}") from error
