"""Each kind of evaluation, from labels and predictions or a model to a result."""
