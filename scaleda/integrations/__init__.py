"""Adapters for Ray, Spark and MLflow. No other package imports those libraries."""
