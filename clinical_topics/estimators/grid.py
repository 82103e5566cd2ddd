"""Parameter grids: a list in place of a parameter's value holds the candidate values."""

from typing import Any

from clinical_topics.estimators.display import get_parameter_defaults

_FIXED_PARAMETERS = {"device", "featurizer", "pipeline", "random_state", "seed_words", "tokenizer"}
_OPTIONAL_STRING_PARAMETERS = {"encoder", "prompt", "vectors"}


def find_grid_parameters(model: Any) -> dict[str, list[Any]]:
    """Return the candidate values of each grid parameter of `model`, excluding nested estimators'."""
    return {
        name: values
        for name, values in model.get_params(deep=False).items()
        if isinstance(values, list) and values and _is_grid(model, name, values)
    }


def _is_grid(model: Any, name: str, values: list[Any]) -> bool:
    """Return whether `values` is a grid. If a list is one valid value, only a list of lists is."""
    if name in _FIXED_PARAMETERS:
        return False
    if any(isinstance(value, list | tuple) for value in values):
        return True
    default = get_parameter_defaults(type(model))[name]
    tags = model.get_model_tags()
    if isinstance(default, list | tuple) or name in tags.sequence_parameters:
        return False
    if all(isinstance(value, str) for value in values):  # Otherwise a word list, such as `vocabulary`.
        return isinstance(default, str) or name in _OPTIONAL_STRING_PARAMETERS
    return not (name == "topics" and tags.hierarchical)
