"""One module for each language or library in which a program can be written."""
