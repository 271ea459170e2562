"""One module a command: arguments in, printing out."""
