#!/usr/bin/env bash
# Usage: download.sh URL FILE
set -euo pipefail

if command -v curl > /dev/null; then
  exec curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"
elif command -v wget > /dev/null; then
  exec wget --no-verbose --output-document "$2" "$1"
fi
echo "Downloading $1 takes curl or wget, and neither is installed." >&2
exit 1
