#!/bin/bash
# A sweep as a job array, with one GPU for each run. A run saves before the time limit and goes back in the queue.
#   sweep=(ctc hparams/laptop.yaml --data_folder=/my/labelled --lr=1e-3,3e-3 --seeds=3)
#   sbatch --array="1-$(auricle sweep "${sweep[@]}" --count)" tools/slurm_sweep.sbatch "${sweep[@]}"
# Change the lines below to suit your cluster, and activate the environment before you submit.
#SBATCH --job-name=auricle-sweep
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

python -m auricle sweep "$@" --run="${SLURM_ARRAY_TASK_ID:?submit this with --array}" &
run=$!
was_warned=
trap 'was_warned=yes; kill -USR1 "$run"' USR1
trap 'kill -TERM "$run"' TERM
while kill -0 "$run" 2>/dev/null; do wait "$run"; done  # a trapped signal ends a wait early
wait "$run"
status=$?

if [ -n "$was_warned" ] && [ "$status" -eq 75 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
else
    exit "$status"
fi
