#!/bin/sh
# Prints a duration in seconds: seconds.sh 5m
case $1 in
  *s) echo "${1%s}" ;;
  *m) echo $((${1%m} * 60)) ;;
  *) exit 2 ;;
esac
