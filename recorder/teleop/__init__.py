"""The operator's side of a recording: keys, dashboard, log and speech."""
