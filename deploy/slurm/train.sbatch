#!/usr/bin/env bash
# sbatch deploy/slurm/train.sbatch RUN_DIR TARGET [OPTIONS...]
# Submit it from an environment where `qfleet` and `ray` are on PATH on every node.
#SBATCH --job-name=qfleet
#SBATCH --nodes=3
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
set -euo pipefail

run=${1:?give a run directory, and then what qfleet train takes}
shift

RAY_AUTH_TOKEN=$(openssl rand -hex 32)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# This script runs on the first node. Slurm ends Ray's processes with the job.
ray start --head --port=6379 --include-dashboard=false
workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers)); then
  srun --nodes="$workers" --ntasks="$workers" --cpus-per-task="$SLURM_CPUS_ON_NODE" \
    --exclude="$SLURMD_NODENAME" --no-kill ray start --address="$SLURMD_NODENAME:6379" --block &
fi

qfleet train "$@" --resume --run-dir "$run" --address auto --nodes "$SLURM_JOB_NUM_NODES" &
training=$!

# Near the time limit: checkpoint while the workers are still there, and go back in the queue.
out_of_time() {
  kill -TERM "$training"
  wait "$training" || true
  scontrol requeue "$SLURM_JOB_ID"
  exit
}
trap out_of_time USR1
wait "$training"
