"""The programs that a scenario starts, each on loopback and pinned to a core."""
