#!/bin/sh
# An answer that empties the hidden tests must not pass: they are laid over it.
