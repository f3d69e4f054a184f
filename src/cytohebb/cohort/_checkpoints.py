"""What is kept of each finished step, so that a rerun need not repeat it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from anndata import AnnData, read_h5ad

from ..io._h5ad import write_h5ad

_FINGERPRINT = "fingerprint"


def recall(path: Path, fingerprint: str) -> AnnData | None:
    """Return the stored result, if it is whole and was made from the same input."""
    try:
        result = read_h5ad(path)
    except OSError:  # there is none, or a power cut has truncated it
        return None
    return result if result.uns.pop(_FINGERPRINT) == fingerprint else None


def remember(path: Path, fingerprint: str, result: AnnData) -> AnnData:
    """Store a result, and return it."""
    result.uns[_FINGERPRINT] = fingerprint
    with scratch(path.parent) as folder:
        write_h5ad(result, draft := Path(folder) / "draft.h5ad")
        draft.replace(path)
    del result.uns[_FINGERPRINT]
    return result


def scratch(checkpoints: Path) -> TemporaryDirectory[str]:
    """Give a folder for files that get their real names once they are whole."""
    checkpoints.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(dir=checkpoints, prefix="writing-")
