"""The lists and file names of v2 and of v3.0, behind one interface. No other code parses or writes those lists."""
