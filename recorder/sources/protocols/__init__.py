"""A protocol turns one raw message into fields, images and stamps."""
