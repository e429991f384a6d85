#!/usr/bin/env bash
# Usage: jobs.sh [FIELD]
# Prints how many compilers this machine, or this container, can run at once. They share the memory that this
# field of /proc/meminfo gives, by default MemAvailable.
set -euo pipefail

bytes_per_job=$((1500 * 1024 * 1024))
jobs=$(env -u OMP_NUM_THREADS nproc)

at_most() {
  if (($1 < jobs)); then jobs=$(($1 > 0 ? $1 : 1)); fi
}

if [[ -r /sys/fs/cgroup/cpu.max ]] && read -r quota period < /sys/fs/cgroup/cpu.max && [[ $quota != max ]]; then
  at_most $(((quota + period - 1) / period))
fi
if [[ -r /sys/fs/cgroup/memory.max ]] && read -r limit < /sys/fs/cgroup/memory.max && [[ $limit != max ]]; then
  at_most $((limit / bytes_per_job))
fi
available_kib=$(awk -v field="${1:-MemAvailable}:" '$1 == field { print $2 }' /proc/meminfo)
if [[ -n $available_kib ]]; then at_most $((available_kib * 1024 / bytes_per_job)); fi
echo "$jobs"
