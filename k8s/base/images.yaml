# Lets an overlay's `images` reach the SparkApplication.
images:
  - kind: SparkApplication
    path: spec/image
