"""Label files and constraint files."""
