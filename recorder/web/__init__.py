"""The web pages, and the server that they share."""
