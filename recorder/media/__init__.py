"""Images and video: decoding, encoding, cutting and sampling."""
