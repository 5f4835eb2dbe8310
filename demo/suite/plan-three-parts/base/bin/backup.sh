#!/bin/sh
tar -cf backup.tar rates.txt
