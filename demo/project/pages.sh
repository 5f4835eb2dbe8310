#!/bin/sh
# Prints how many pages a list fills: pages.sh ITEMS PER_PAGE
items=$1
per_page=$2
echo $((items / per_page + 1))
