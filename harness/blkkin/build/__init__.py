"""Packages from the project and the patched upstreams, built in a Debian 13 root."""
