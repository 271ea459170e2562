"""Makes recorded takes again under another profile, from `raw/` and the stored videos."""
