"""Signatures, docstrings and argument validation of the model methods."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, getdoc, signature

from conjframe._core.arguments import validate_keywords
from conjframe._models.base import ModelCall
from conjframe.exceptions import ArgumentError, InputTypeError

#: The default and description of each key of `CallOptions`, which `help` cannot unpack.
_OPTIONS: dict[str, tuple[object, str]] = {
    "by": (None, "The group keys, or [] for the whole table. By default each row is a group."),
    "prior": (None, "Or `cf.Fit()`, if the model supports it; on a table, also a table of priors."),
    "weight": (None, "The frequency weight of each row."),
    "time": (None, "A time column, whose range is recorded for `update`."),
    "name": (None, "A prefix for the new columns, so that a table can have several posteriors."),
    "invalid": ("raise", '"raise" rejects an invalid row; "skip" treats it as missing.'),
    "marginal": (False, "Whether to also store the statistics that `log_evidence` requires."),
}


def wrap_model_method[**P, R](
    method: Callable[P, R], model: Callable[..., ModelCall], *, on_column: bool
) -> Callable[P, R]:
    """Give `method` the name, docstring and parameters of `model`, plus the shared options.

    If `on_column`, the column is the model's first argument and there is no `by`.
    """
    *parameters, _ = signature(model).parameters.values()
    options = [name for name in _OPTIONS if not (on_column and name == "by")]
    positional = [p.replace(annotation=Parameter.empty) for p in parameters[on_column:]]
    keywords = [Parameter(n, Parameter.KEYWORD_ONLY, default=_OPTIONS[n][0]) for n in options]
    accepted = Signature(positional + keywords)
    hint = f"Here the column itself is `{parameters[0].name}`. " if on_column else ""

    @wraps(model)
    def call_method(*args: P.args, **kwargs: P.kwargs) -> R:
        if on_column and kwargs.pop("by", None) is not None:
            raise ArgumentError(
                "A model call on a column is row-wise, so it takes no by=. Call it on the "
                "table, or in Polars use .bayes.pool() inside group_by(...).agg(...)."
            )
        validate_keywords(model.__name__, kwargs, accepted.parameters)
        try:
            accepted.bind(*args[1:], **kwargs)
        except TypeError as error:
            usage = f"The call is {model.__name__}{accepted}."
            raise InputTypeError(f"{model.__name__}: {error}. {hint}{usage}") from None
        return method(*args, **kwargs)

    call_method.__doc__ = _expand_docstring(getdoc(model) or "", options, hint)
    self = Parameter("self", Parameter.POSITIONAL_ONLY)
    vars(call_method)["__signature__"] = Signature([self, *accepted.parameters.values()])
    return call_method


def _expand_docstring(docstring: str, options: list[str], hint: str) -> str:
    """Replace the `**options` entry with an entry per option, and add `hint` above Parameters.

    The model's own `prior` entry, which precedes `**options`, is extended and not repeated.
    """
    names = sorted(options, key=lambda name: name != "prior")
    entries = "".join(f"{name}\n    {_OPTIONS[name][1]}\n" for name in names)
    docstring = re.sub(r"\*\*options\n.*\n", entries.removeprefix("prior\n"), docstring)
    return docstring.replace("Parameters\n", f"{hint.strip()}\n\n" * bool(hint) + "Parameters\n", 1)
