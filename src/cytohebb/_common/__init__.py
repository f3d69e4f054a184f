"""What all namespaces share: the rules for reading and writing the fields of an AnnData."""
