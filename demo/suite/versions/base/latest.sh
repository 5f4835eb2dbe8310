#!/bin/sh
latest=$(grep -E '^v[0-9]+\.[0-9]+\.[0-9]+$' | sort | tail -n 1)
[ -n "$latest" ] && echo "$latest"
