kind: wandb
# The rest are arguments of wandb.init. null leaves one to W&B's own settings.
# Where those name no project, it is `denoise`.
project: null
entity: null
name: ${name}
group: ${run_dir}
tags: []
# null follows `wandb offline` and `wandb online`, and is offline if there is no API key.
mode: ${oc.env:WANDB_MODE,null}
