"""From labelled recordings to a model: data, folds, fitting, the budget, validation, adapting."""
