"""Models and file layouts: profiles, features, the ledger, statistics."""
