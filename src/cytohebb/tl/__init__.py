"""Clustering and scoring."""

from ._annotate import annotate
from ._classify import classify
from ._dbscan import dbscan
from ._fmeasure import fmeasure
from ._gating import gating
from ._partitions import agglomerative, kmeans, spectral
from ._phenograph import phenograph
from ._rhlc import recut, rhlc
from ._separation import separation
from ._silhouette import silhouette
from ._sweep import sweep
from ._transfer import transfer
from ._tsne import tsne

__all__ = [
    "agglomerative",
    "annotate",
    "classify",
    "dbscan",
    "fmeasure",
    "gating",
    "kmeans",
    "phenograph",
    "recut",
    "rhlc",
    "separation",
    "silhouette",
    "spectral",
    "sweep",
    "transfer",
    "tsne",
]
