#!/bin/sh
# shellcheck source=/dev/null
. lib/money.sh
echo "Total: $(as_dollars "$1")"
