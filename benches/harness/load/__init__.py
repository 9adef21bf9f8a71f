"""The clients: they make the load and check every reply."""
