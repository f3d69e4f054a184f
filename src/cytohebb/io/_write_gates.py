"""Writing gates for FlowJo and other programs."""

from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from anndata import AnnData

from .._store.gating import read_gating
from ._gating.documents import gating_ml, workspace
from ._gating.strategy import Strategy, strategies
from ._paths import PathLike
from ._write import file_names


def write_gates(
    adata: AnnData, path: PathLike, *, key: str = "gating", clean_key: str = "clean", overwrite: bool = False
) -> list[Path]:
    """Write the gates of :func:`cytohebb.tl.gating` so that they apply to the original files.

    They come with the compensation, the scales and the cleaning cuts. After a batch correction, they are on each
    batch's own values. See :doc:`/naming`.

    Parameters
    ----------
    adata
        The cells, after the gating.
    path
        A ``.wsp`` file for a FlowJo 10 workspace, in which each file has its own cuts. An ``.xml`` file for Gating-ML
        2.0, which has one set for all files; after a batch correction there is one for each batch, named after it. Or a
        folder, for ``gates.wsp`` and ``gates.xml``.
    key, clean_key
        The ``key_added`` of the gating and of the cleaning.
    overwrite
        Replace files that exist.

    Returns
    -------
    The files that were written.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.tl.gating(adata, "gate")
    >>> [file.name for file in ch.io.write_gates(adata, "for_sorting")]
    ['gates.wsp', 'gates.xml']
    """
    found, path = strategies(adata, read_gating(adata, key)[0], clean_key), Path(path).expanduser()
    if not (path.is_dir() or path.suffix.lower() in ("", ".wsp", ".xml")):
        raise ValueError(f"{path} is no folder, and ends neither in .wsp for FlowJo nor in .xml for Gating-ML.")
    documents: dict[Path, ElementTree.Element] = {}
    for target in [path / "gates.wsp", path / "gates.xml"] if path.is_dir() or not path.suffix else [path]:
        documents |= {target: workspace(found)} if target.suffix.lower() == ".wsp" else _by_batch(found, target)
    if existing := [target for target in documents if target.exists() and not overwrite]:
        raise ValueError(f"{existing[0]} exists already. Choose another name, or pass overwrite=True.")
    (folder := next(iter(documents)).parent).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        for target, root in documents.items():
            ElementTree.indent(root)
            ElementTree.ElementTree(root).write(Path(staging, target.name), encoding="UTF-8", xml_declaration=True)
        for target in documents:
            Path(staging, target.name).replace(target)
    return list(documents)


def _by_batch(found: list[Strategy], target: Path) -> dict[Path, ElementTree.Element]:
    """Return a document for each batch, with the cuts of its largest file."""
    batches, documents = list(dict.fromkeys(each.batch for each in found)), {}
    for batch, name in zip(batches, file_names([f"{target.stem}_{batch}" for batch in batches]), strict=True):
        own = [each for each in found if each.batch == batch]
        largest = max(own, key=lambda each: (each.spillover is not None, each.n_cells))
        differ = largest.spillover is not None and not all(largest.spillover.equals(each.spillover) for each in own)  # type: ignore[arg-type]
        path = target if len(batches) == 1 else target.with_name(name).with_suffix(target.suffix)
        documents[path] = gating_ml(largest, own_matrices=differ, with_time=len(own) == 1)
    return documents
