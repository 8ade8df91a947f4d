"""Writers of the binary output formats."""
