"""Looking up ``X`` or a layer."""

from typing import Any

from anndata import AnnData


def layer_values(adata: AnnData, layer: str | None) -> Any:
    """Return the named layer, or ``X`` if none is named."""
    if layer is not None and layer not in adata.layers:
        raise KeyError(f"{layer!r} is not a layer. Choose among {list(filter(None, adata.layers.keys()))}.")
    return adata.X if layer is None else adata.layers[layer]
