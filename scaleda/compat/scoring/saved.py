from scaleda.artifact.saved_model import SavedModel as SavedModel
