"""Writing an .h5ad file to a disk that may fill up."""

from io import FileIO
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from anndata.io import write_elem


class _Patient(FileIO):
    """HDF5 crashes the process when it closes a file after a failed write, so the error is kept from it."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)


def write_h5ad(adata: AnnData, path: Path) -> None:
    """Do as ``adata.write_h5ad``, but raise a plain ``OSError`` if there is no room."""
    adata.strings_to_categoricals()
    with _Patient(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                write_elem(file, "/", adata)
        finally:
            if stream.error:
                raise stream.error
