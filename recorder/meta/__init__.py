"""The models of profiles, dataset metadata and the ledger, with no I/O beyond their own files."""
