"""Where the operator's keys come from."""
