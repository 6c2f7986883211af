"""The steps that commands, jobs and estimators share."""
