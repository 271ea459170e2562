"""Reads the headers of H.264 and HEVC streams in Annex B form, without decoding any image."""
