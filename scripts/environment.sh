#!/usr/bin/env bash
# Usage: environment.sh FILE FOLDER
# Makes FOLDER a conda environment with the packages that FILE lists: conda-forge's, and PyPI's under a last entry
# `pip:`. Quick if it already is.
set -euo pipefail

file=$1
# A link leads to an environment that is looked after elsewhere.
if [[ -L $2 && -d $2 ]]; then exit 0; fi

mkdir -p "$(dirname "$2")"
parent=$(cd "$(dirname "$2")" && pwd -P)
folder=$parent/$(basename "$2")
record=$folder/.made-from

wanted=$(echo "$folder" && cat "$file")
if [[ -f $record ]]; then
  if [[ $(cat "$record") == "$wanted" ]]; then exit 0; fi
  # Packages have their folder's path written into them, so an environment does not survive a move.
  if [[ $(head -n 1 "$record") != "$folder" ]]; then rm -rf "$folder"; fi
fi

install_micromamba() {
  echo "Found no micromamba, mamba or conda; installing micromamba in $1" >&2
  rm -rf "$1.partial"
  mkdir -p "$1.partial"
  "$(dirname "$0")/download.sh" https://micro.mamba.pm/install.sh "$1.partial/install.sh"
  # With these answers and no terminal to ask on, the installer leaves shell profiles and ~/.condarc alone.
  BIN_FOLDER=$1.partial INIT_YES=no CONDA_FORGE_YES=no VERSION='' SHELL=${SHELL:-sh} \
    bash "$1.partial/install.sh" < /dev/null > /dev/null
  mv -T "$1.partial" "$1"
}

# conda and micromamba are often shell functions, which scripts see only through these variables.
for name in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}"; do
  if manager=$(type -P "$name"); then break; fi
done
if [[ -z $manager ]]; then
  export MAMBA_ROOT_PREFIX=$parent/micromamba
  manager=$MAMBA_ROOT_PREFIX/micromamba
  if [[ ! -x $manager ]]; then install_micromamba "$MAMBA_ROOT_PREFIX"; fi
fi

# An environment is brought up to date in place, so that a failed download leaves it usable.
action=install
if [[ ! -d $folder/conda-meta ]]; then
  action=create
  rm -rf "$folder"
fi

# The three managers treat environment files differently, but agree on a plain list of packages.
mapfile -t packages < <(sed -n '/- pip:/q; /^dependencies:/,$ { s/ *#.*//; s/^ *- //p }' "$file")
mapfile -t wheels < <(sed -n '/- pip:/,$ { /- pip:/d; s/ *#.*//; s/^ *- //p }' "$file")
echo "Installing the packages of $file in $2" >&2
"$manager" "$action" --yes --quiet --override-channels --channel conda-forge --prefix "$folder" "${packages[@]}"
# Their dependencies come from conda-forge, so that pip replaces nothing of the manager's.
if ((${#wheels[@]} > 0)); then
  "$folder/bin/python" -m pip install --quiet --no-deps --root-user-action ignore "${wheels[@]}"
fi
echo "$wanted" > "$record"
