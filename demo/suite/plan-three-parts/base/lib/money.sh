#!/bin/sh
as_dollars() {
  printf '%d.%02d\n' $(($1 / 100)) $(($1 % 100))
}
