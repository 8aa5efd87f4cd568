kind: mlflow
# The rest are arguments of Lightning's MLFlowLogger.
tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,"sqlite:///mlflow.db"}
experiment_name: ${oc.env:MLFLOW_EXPERIMENT_NAME,denoise}
run_name: ${name}
