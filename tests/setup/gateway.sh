# shellcheck shell=bash
# The clients, servers and other proxies that the gateway is tested against.
debian nginx-light haproxy caddy apache2-bin apache2-utils cadaver
python_packages grpcio

# Debian has neither Traefik nor the Python 2 that the Autobahn suite needs.
if command -v micromamba >/dev/null; then
    conda_packages proxies traefik
    conda_packages autobahn python=2.7 pip
    [ -x "$PORTCULLIS_TOOLS/autobahn/bin/wstest" ] || "$PORTCULLIS_TOOLS/autobahn/bin/pip" install --quiet autobahntestsuite
else
    leave_out "they need micromamba" traefik_works autobahn_finds
fi
