# shellcheck shell=bash
# Two applications that know only their own login forms, for form fill.
debian dokuwiki php-cli
python_packages Django
