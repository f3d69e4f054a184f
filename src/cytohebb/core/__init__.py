"""Arrays in, arrays out. All numba lives here; AnnData, pandas and matplotlib do not."""
