"""Files to AnnData and back."""
