# shellcheck shell=bash
# The outside judge of the HTTP cache.
node_packages tests/cache-conformance
