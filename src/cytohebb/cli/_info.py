"""``cytohebb info``: what FCS files hold."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import cytohebb as ch

from ..io._panel_table import panel_to_edit
from ._errors import errors_as_messages


def info(
    files: Annotated[list[Path], typer.Argument(help="FCS files, or folders of them.")],
    out: Annotated[
        Path | None, typer.Option(help="A new CSV file for the panel, to correct and give to --panel.")
    ] = None,
) -> None:
    """Show the events, channels and markers of FCS files, and how their panels differ. No event is loaded."""
    with errors_as_messages():
        infos = ch.io.read_fcs_info(files)
        if out is not None:
            if out.exists():
                raise ValueError(f"--out: {out} exists already, and may hold your corrections. Choose another name.")
            channels = pd.concat([each.channels for each in infos]).drop_duplicates("channel")
            ch.io.write_csv(panel_to_edit(channels), out)
    names = [each.path.name for each in infos]
    if len(set(names)) < len(names):
        names = [str(each.path) for each in infos]
    # The order of the channels makes no other panel, since files are joined by name.
    signatures = [frozenset(each.channels["channel"].items()) for each in infos]
    panels = dict(zip(signatures, (each.channels for each in infos), strict=True))
    numbers = {signature: number for number, signature in enumerate(panels, start=1)}
    _show(
        f"{len(infos):,} file(s), {sum(each.n_events for each in infos):,} events, {len(panels)} panel(s)",
        pd.DataFrame(
            {
                "file": names,
                "events": [f"{each.n_events:,}" for each in infos],
                "channels": [len(each.channels) for each in infos],
                "markers": [each.channels["is_marker"].sum() for each in infos],
                "panel": [numbers[signature] for signature in signatures],
                "instrument": [each.keywords.get("cyt", "").strip() for each in infos],
                "date": [each.keywords.get("date", "").strip() for each in infos],
            }
        ),
    )
    detectors = pd.DataFrame({f"panel {numbers[signature]}": var["channel"] for signature, var in panels.items()})
    shared = detectors.nunique(axis=1, dropna=False) == 1
    first = infos[0].channels
    if shared.any():
        _show("\nChannels in all files", panel_to_edit(first[shared[first.index]]).drop(columns="cofactor"))
    if not shared.all():
        differing = detectors[~shared].fillna("-").rename_axis("name").reset_index()
        _show("\nChannels that differ, with their detector in each panel", differing)


def _show(title: str, table: pd.DataFrame) -> None:
    """Print a table aligned to the left, without the control characters that a file could send to the terminal."""
    cells = pd.DataFrame([table.columns, *table.to_numpy()]).map(
        lambda cell: "".join(filter(str.isprintable, str(cell)))
    )
    padded = cells.apply(lambda column: column.str.ljust(column.str.len().max()))
    typer.echo("\n".join([title, *("  " + "  ".join(row).rstrip() for row in padded.to_numpy())]))
