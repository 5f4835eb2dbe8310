#!/bin/sh
latest=$(grep -E '^v[0-9]+\.[0-9]+\.[0-9]+$' | sort -t . -k 1,1 -k 2,2n | tail -n 1)
[ -n "$latest" ] && echo "$latest"
