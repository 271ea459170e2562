"""Decodes the Protobuf and JSON messages of MCAP files."""
