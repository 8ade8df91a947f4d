"""The file-based operations behind the commands."""
