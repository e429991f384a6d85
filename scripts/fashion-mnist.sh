#!/usr/bin/env bash
# Usage: fashion-mnist.sh FOLDER
# Puts Zalando Research's Fashion-MNIST (MIT licence) in FOLDER, unless it is there and intact. Needs no root.
set -euo pipefail

folder=$1
package=dataset-fashion-mnist
site=http://fashion-mnist.s3-website.eu-central-1.amazonaws.com

# SHA-256 of the unpacked files, since Debian's gzip headers differ from the authors'.
declare -A checksums=(
  ["train-images-idx3-ubyte.gz"]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  ["train-labels-idx1-ubyte.gz"]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  ["t10k-images-idx3-ubyte.gz"]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  ["t10k-labels-idx1-ubyte.gz"]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)

is_intact() {
  local name sum
  for name in "${!checksums[@]}"; do
    sum=$(gzip --decompress --stdout "$1/$name" 2> /dev/null | sha256sum) || return 1
    [[ $sum == "${checksums[$name]} "* ]] || return 1
  done
}

from_debian() {
  "$(dirname "$0")/debian-package.sh" "$package" "$work" && mv "$work"/usr/share/datasets/fashion-mnist/*.gz "$work"
}

from_authors() {
  local name
  for name in "${!checksums[@]}"; do
    "$(dirname "$0")/download.sh" "$site/$name" "$work/$name" || return 1
  done
}

if is_intact "$folder"; then exit 0; fi

mkdir -p "$folder"
work=$(mktemp -d "$folder/.download.XXXXXX")
trap 'rm -rf "$work"' EXIT

echo "Getting Fashion-MNIST (30 MB)" >&2
if ! { from_debian 2> "$work/apt.log" && is_intact "$work"; }; then
  cat "$work/apt.log" >&2
  echo "Debian's package $package is not to be had; trying $site" >&2
  if ! from_authors; then
    echo "Could not download Fashion-MNIST. Put these files in $folder: ${!checksums[*]}" >&2
    exit 1
  fi
  if ! is_intact "$work"; then
    echo "The files from $site do not match their checksums, and were discarded." >&2
    exit 1
  fi
fi
mv "$work"/*.gz "$folder"
