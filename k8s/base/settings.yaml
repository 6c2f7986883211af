apiVersion: v1
kind: ConfigMap
metadata:
  name: scaleda
data:
  SCALEDA_HOME: s3://scaleda/home
  SCALEDA_WAIT_SECONDS: "900" # for new nodes, which must pull the image
  MLFLOW_TRACKING_URI: http://mlflow:5000
  AWS_DEFAULT_REGION: us-east-1
