#!/bin/sh
[ "$(sh greet.sh Ada)" = "Hello, Ada!" ]
