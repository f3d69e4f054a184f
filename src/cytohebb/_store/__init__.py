"""Our fields in an AnnData: the record, results and format versions."""
