"""The script that MLflow stores with a registered model, and runs to load it.

Registered models import `ServedModel` by this name from whichever scaleda the process already
has, so the name must stay.
"""

import sys

from mlflow.models import set_model

try:
    from scaleda.integrations.mlflow.serving import ServedModel
except ImportError:  # an older model has imported its own copy of scaleda; now import this one's
    for module in [name for name in sys.modules if name.partition(".")[0] == "scaleda"]:
        del sys.modules[module]
    from scaleda.integrations.mlflow.serving import ServedModel

set_model(ServedModel())
