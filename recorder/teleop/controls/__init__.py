"""The sources of the operator's keys: terminal, ZeroMQ, `recorder send` and the demo script."""
