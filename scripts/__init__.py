"""Development tools for `make lint` and `make site`."""
