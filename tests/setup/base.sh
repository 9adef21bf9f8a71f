# shellcheck shell=bash
# The compiler, the linters, and the programs that sign-in is tested against.
debian build-essential ca-certificates curl git shellcheck tzdata slapd ldap-utils chromium fonts-liberation
python_packages ruff mypy
node_packages tests
