#!/bin/sh
# test_tool.sh TO_ROMAN
set -e
test "$("$1" 4 40 | tr '\n' ' ')" = 'IV XL '
"$1" 0 2>&1 | grep -q 'no Roman numeral'
