#!/usr/bin/env bash
# Usage: debian-package.sh PACKAGE FOLDER
# Unpacks a package of Debian or Ubuntu in FOLDER without installing it. Needs no root.
set -euo pipefail

package=$1
if ! command -v apt-get > /dev/null; then
  echo "Getting the package $package takes apt-get, which is not installed." >&2
  exit 1
fi
cd "$2"
if ! apt-get -qq download "$package"; then
  # Fresh containers have no package lists, and only root may fetch the system's: use lists of our own.
  mkdir -p lists/partial cache
  own=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  apt-get "${own[@]}" update || true # One source that fails need not be the package's.
  apt-get "${own[@]}" download "$package"
fi
dpkg-deb --extract "$package"_*.deb .
