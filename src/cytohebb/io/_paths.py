"""Finding the FCS files that a user means, and naming them."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]
_SUFFIX = re.compile(r"\.(fcs|lmd)$", re.IGNORECASE)


def find_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Expand files, folders and glob patterns. A list keeps its order; within a folder, file2 precedes file10."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ValueError("The list of FCS files is empty.")
    files = [file for path in given for file in _expand(Path(path).expanduser())]
    seen = set()
    for file in files:
        if (target := file.resolve()) in seen:
            raise ValueError(f"{file} is given twice, which would double its events. Give each file once.")
        seen.add(target)
    return files


def name_files(files: Sequence[Path]) -> list[str]:
    """Return the files' names, with enough of their folders to tell them apart."""
    names = [file.name for file in files]
    if len({without_suffix(name) for name in names}) == len(names):
        return names
    absolute = [Path(os.path.normpath(file.absolute())) for file in files]
    parent = os.path.commonpath(absolute)
    return [file.relative_to(parent).as_posix() for file in absolute]


def without_suffix(name: str) -> str:
    """Drop .fcs or .lmd, and nothing else that follows a dot."""
    return _SUFFIX.sub("", name)


def base_name(path: str) -> str:
    """Return the last part of a path that was written on any operating system."""
    return re.split(r"[/\\]", path.strip())[-1]


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        candidates = list(path.iterdir())
    elif re.search(r"[*?\[]", str(path)):
        candidates = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (may be absolute)
    else:
        raise FileNotFoundError(f"There is no file or folder {path}.")
    # macOS leaves a "._" file beside each file that it copies to a USB stick or a share.
    files = [file for file in candidates if _SUFFIX.search(file.name) and file.name[:2] != "._" and not file.is_dir()]
    if not files:
        raise ValueError(f"Found no .fcs or .lmd file in {path}. To search subfolders, use 'folder/**/*.fcs'.")
    return sorted(files, key=_natural_order)


def _natural_order(file: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix().casefold()), file.as_posix()
