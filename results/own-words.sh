#!/bin/sh
# Usage: own-words.sh OUTPUT SOURCE...
# Lists the words of the sources' strings, and the names of their JSON fields, for anonymize.c.
# The hosts of the examples are left out.
set -eu
export LC_ALL=C
output=$1
shift
{
    grep -ohE '"([^"\\]|\\.)*"' "$@" | sed -E 's/\\.|%[-+0-9.*]*[lz]*[%a-z]/ /g'
    grep -ohE '(FIELD|NOTE)\([^)"]*' "$@"
} | tr " ,;()\"'\`=+" '\n' | sed -E 's/[.:?]+$//; /(^|:)(n|node)[[0-9]/d' | sort -u >"$output.new"
# An unchanged list keeps its time, so that nothing is built again.
cmp -s "$output.new" "$output" || cp "$output.new" "$output"
