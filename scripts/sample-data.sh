#!/usr/bin/env bash
# Usage: sample-data.sh penguins|stamps|terms|fortunes|reviews|fashion-npy
# Puts the data of one of the configs in datasets/NAME, from a Debian package. Needs no root.
set -euo pipefail

name=${1:-}
scripts=$(cd "$(dirname "$0")" && pwd)
datasets=$(dirname "$scripts")/datasets

# The Palmer penguins of Gorman, Horst and Hill (CC0).
penguins() {
  "$scripts/debian-package.sh" r-cran-palmerpenguins .
  mv usr/lib/R/site-library/palmerpenguins/extdata/penguins.csv data
}

# Tux Paint's stamps, most of them photos (GPL and public domain).
stamps() {
  "$scripts/debian-package.sh" tuxpaint-stamps-default .
  mv usr/share/tuxpaint/stamps/{animals,food,household,plants,vehicles} data
  find data ! -type d ! -name '*.png' -delete
}

# Terms of the Free On-line Dictionary of Computing (Denis Howe, GFDL), each with the first sentence of its entry.
# Every fourth is to test on.
terms() {
  "$scripts/debian-package.sh" dict-foldoc .
  echo term,definition | tee data/train.csv > data/test.csv
  gzip --decompress < usr/share/dictd/foldoc.dict.dz | awk -v RS= -F '\n' '
    { gsub(/"/, "\"\"") }
    /^[^ ]/ { term = $1; next }
    term != "" && /^ *<(programming|networking|operating system)[,>]/ {
      gsub(/[{}]/, ""); gsub(/\n */, " "); sub(/^ *<[^>]*> */, ""); sub(/\.  .*/, ".")
      if (length($0) >= 40) print "\"" term "\",\"" $0 "\"" >> (++count % 4 ? "data/train.csv" : "data/test.csv")
    }
    { term = "" }'
}

# The sayings of the program `fortune`, without their indexes.
fortunes() {
  "$scripts/debian-package.sh" fortunes .
  rm usr/share/games/fortunes/*.{dat,u8}
  mv usr/share/games/fortunes/* data
}

# Amazon's reviews of fine foods, collected by McAuley and Leskovec, as R's package modeldata samples them (MIT).
# Each is one line. Of the short ones, the first 2,000 are to train on, and the others to test on.
reviews() {
  "$scripts/debian-package.sh" r-cran-modeldata .
  for part in training testing; do
    "$scripts/r_table.py" usr/lib/R/site-library/modeldata/data "${part}_data" |
      LC_ALL=C awk 'length <= 400' > "$part.csv"
  done
  head --lines 2001 training.csv > data/train.csv
  tail --lines +2002 training.csv | cat testing.csv - > data/other.csv
}

# Usage: idx_to_npy IDX HEADER_BYTES SHAPE. Both formats store bytes in the same order, after their header.
idx_to_npy() {
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '|u1', 'fortran_order': False, 'shape': ($3), }"
  gzip --decompress --stdout "$datasets/fashion-mnist/$1" | tail --bytes "+$(($2 + 1))"
}

fashion_npy() {
  "$scripts/fashion-mnist.sh" "$datasets/fashion-mnist"
  idx_to_npy train-images-idx3-ubyte.gz 16 "60000, 28, 28" > data/images.npy
  idx_to_npy train-labels-idx1-ubyte.gz 8 "60000," > data/labels.npy
}

case $name in
  penguins | stamps | terms | fortunes | reviews | fashion-npy) ;;
  *)
    echo "Usage: $0 penguins|stamps|terms|fortunes|reviews|fashion-npy" >&2
    exit 2
    ;;
esac
if [[ -d $datasets/$name ]]; then exit 0; fi

mkdir -p "$datasets"
work=$(mktemp -d "$datasets/.download.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir data
"${name/-/_}"
mv data "$datasets/$name"
