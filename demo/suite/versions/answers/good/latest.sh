#!/bin/sh
latest=$(grep -E '^v[0-9]+\.[0-9]+\.[0-9]+$' | sort -t . -k 1.2,1n -k 2,2n -k 3,3n | tail -n 1)
[ -n "$latest" ] && echo "$latest"
