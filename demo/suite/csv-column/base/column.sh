#!/bin/sh
# Prints one field of each line of CSV: column.sh N
awk -F, -v wanted="$1" '{ print $wanted }'
