#!/usr/bin/env bash
# Checks a config, then trains it. Submit the same line again to resume. Download the weights first, without a GPU:
#   c2r check --config configs/bridge/paper.yaml --fetch-only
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

# A job that lacks a weight stops at once, rather than hold its GPUs during a download of up to 126 GB.
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1}
# In SLURM 22.05 and 23.02, srun does not inherit sbatch's --cpus-per-task.
launch=(srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" c2r)

if (( ${SLURM_RESTART_COUNT:-0} )); then
    arguments+=(--checkpoint.resume true)  # only the first start of a job may be afresh
else
    "${launch[@]}" check "${arguments[@]}"
fi

"${launch[@]}" fit "${arguments[@]}" &
training=$!

# Shortly before the time limit, have the ranks write a checkpoint and stop, then queue the job again.
requeue() {
    scancel --signal=USR1 "$job"
    wait "$training" || scontrol requeue "$job"
    exit
}
trap requeue USR1
wait "$training"
