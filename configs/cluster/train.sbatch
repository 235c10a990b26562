#!/usr/bin/env bash
# Checks a config, then trains it. Submit the same line again to resume.
#   sbatch configs/cluster/train.sbatch --config configs/bridge/paper.yaml --config configs/cluster/ddp.yaml
# Options before the script's name override those below, as in `sbatch --nodes=2 --partition=gpu …`.
#SBATCH --job-name=c2r
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@900
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# In a job array, {} in an argument stands for the task's own word of $C2R_TASKS, counted from 0.
job=$SLURM_JOB_ID
if [[ -v SLURM_ARRAY_TASK_ID ]]; then
    read -ra tasks <<< "${C2R_TASKS:-}"
    set -- "${@//'{}'/${tasks[SLURM_ARRAY_TASK_ID]:-$SLURM_ARRAY_TASK_ID}}"
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID  # the last task's own id would name the whole array
fi
arguments=("$@" --trainer.num_nodes "$SLURM_JOB_NUM_NODES" --trainer.devices "$SLURM_NTASKS_PER_NODE")

srun --kill-on-bad-exit=1 c2r check "${arguments[@]}"

# The check has fetched every weight, so a bad day at the hub cannot stop the run.
HF_HUB_OFFLINE=1 srun --kill-on-bad-exit=1 c2r fit "${arguments[@]}" &
training=$!

# Shortly before the time limit, have the ranks write a checkpoint and stop, then queue the job again.
requeue() {
    scancel --signal=USR1 "$job"
    wait "$training" || scontrol requeue "$job"
    exit
}
trap requeue USR1
wait "$training"
