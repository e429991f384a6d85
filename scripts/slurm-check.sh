#!/usr/bin/env bash
# Usage: sudo scripts/slurm-check.sh [RAMET]
# Runs the Slurm job of docs/distributed.md, with two CPU nodes of a cluster of its own, through two time limits
# and a cancellation. Then compares the checkpoint with that of an unbroken run. It takes a few minutes, and needs
# Debian's slurm-wlm and libpmix-dev. The cluster sees only a loopback of its own, and ends with this script.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
ramet=$(realpath "${1:-$root/build/bin/ramet}")
if [ $$ -ne 1 ]; then
  exec unshare --net --uts --pid --mount-proc --kill-child "$0" "$ramet"
fi
trap 'exit 1' INT TERM # The first process of a namespace would ignore them.
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With 127.0.0.1 alone, getaddrinfo tells Slurm that there is no IPv4.
hostname localhost
work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
echo "The logs are in $work."

fail() {
  echo "Failed: $1" >&2
  tail -n 20 ./*.out >&2
  exit 1
}

# await DESCRIPTION COMMAND...
await() {
  for _ in $(seq 300); do
    if "${@:2}"; then return; fi
    sleep 1
  done
  fail "no $1 within five minutes"
}

start_cluster() {
  mungekey --create --keyfile "$work/key"
  munged --force --key-file "$work/key" --socket "$work/munge" --pid-file "$work/munge.pid" \
    --log-file "$work/munge.log" --seed-file "$work/munge.seed"
  export SLURM_CONF=$work/slurm.conf
  cat > "$SLURM_CONF" << EOF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$work/munge,cred_expire=5
StateSaveLocation=$work/state
SlurmctldPidFile=$work/controller.pid
SlurmctldLogFile=$work/controller.log
SlurmdSpoolDir=$work/%n
SlurmdPidFile=$work/%n.pid
SlurmdLogFile=$work/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TmpFS=$work/%n
NodeName=node[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=1
PartitionName=all Nodes=ALL Default=YES
EOF
  mkdir state node1 node2
  slurmctld
  slurmd -N node1
  slurmd -N node2
}

has_logged() { [ "$(grep -sc "$1" job.out)" = "$2" ]; }
is_training_a_third_time() { has_logged '^Stopped at' 2 && has_logged '^Training [0-9]' 3; }
has_no_jobs() { [ -z "$(squeue --noheader)" ]; }

start_cluster
# Only the resources, the times and the folder differ from the manual's. The signal comes within a minute.
sed -n '/^#!\/bin\/bash/,/^```/p' "$root/docs/distributed.md" |
  sed -e '$d' -e 's/--nodes=.*/--nodes=2 --ntasks-per-node=1/' -e 's/--time=.*/--time=3/' \
    -e 's/-gt 300/-gt 20/' -e "s|/shared/runs/gpt2|$work/run|" > job.sh
PATH=$(dirname "$ramet"):$PATH
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo # Open MPI shuns loopback by default.

# A wrong flag, with one node that is slow to start.
mkdir slow
cat > slow/ramet << EOF
#!/bin/sh
if [ "\$SLURM_PROCID" = 0 ]; then sleep 10; fi
exec "$ramet" "\$@" --mistaken
EOF
chmod +x slow/ramet
PATH=$work/slow:$PATH sbatch --quiet --output mistaken.out job.sh
await "end of the job with a wrong flag" has_no_jobs

cat > gpt2.json << 'EOF'
{
  "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 32, "n_positions": 16, "vocab_size": 50, "dropout": 0.1},
  "data": {"type": "synthetic", "vocab_size": 50, "context": 16},
  "optimizer": {"type": "adamw", "lr": 0.001},
  "train": {"batch_size": 8, "steps": 1000000000, "log_every": 100, "devices": "cpu"}
}
EOF
job=$(sbatch --parsable --output job.out job.sh)
await "third start" is_training_a_third_time
sleep 2
scancel "$job"
await "end of the cancelled job" has_no_jobs
has_logged '^Stopped at' 3 || fail "the cancelled job did not save"

step=$(sed -n 's/^Stopped at step \([0-9,]*\).*/\1/p' job.out | tail -n 1 | tr -d ,)
srun --mpi=pmix --nodes=2 ramet train gpt2.json --output unbroken --stop-after "$step" > unbroken.out 2>&1
for file in model.safetensors optimizer.safetensors; do
  cmp {run,unbroken}/checkpoints/last/$file || fail "the run differs from an unbroken one"
done
cmp {run,unbroken}/metrics.jsonl || fail "the metrics differ from an unbroken run's"
echo "Passed: the job was requeued twice, was cancelled at step $step, and has the bytes of an unbroken run."
