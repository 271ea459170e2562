"""The live process: it receives messages, follows the operator's commands and writes the journals."""
