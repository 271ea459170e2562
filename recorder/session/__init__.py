"""A recording session: capture, the journal, alignment and the builder."""
