"""One module per command. Each parses the arguments, calls the library and prints the result."""
