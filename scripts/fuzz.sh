#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Runs the fuzzer that `make fuzz` builds. Each target keeps its corpus, log and findings in build/fuzz/TARGET.
set -euo pipefail

cd "$(dirname "$0")/.."
seconds=${1:-300}
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
  targets=(config search safetensors npy idx text csv tokenizer tokenizer_folder template jsonl hub_listing adapter_config checkpoint fitted)
  targets+=(sentence_model classifier_folder tiff webp mask image_labels)
fi
export ASAN_SYMBOLIZER_PATH=$PWD/.env/fuzz/bin/llvm-symbolizer UBSAN_OPTIONS=print_stacktrace=1

status=0
for target in "${targets[@]}"; do
  folder=build/fuzz/$target
  mkdir -p "$folder"
  ln -sf ../fuzzer "$folder/fuzz_$target"
  if (cd "$folder" && "./fuzz_$target" corpus -max_total_time="$seconds" -max_len=4000 -timeout=60 \
    -print_final_stats=1 2> log); then
    echo "$target: no finding in $(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/log") executions"
  else
    echo "$target: failed; see $folder/log"
    status=1
  fi
done
exit $status
