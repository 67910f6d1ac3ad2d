"""Regenerate the table in models.md from the model registry."""

import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from conjframe._api.model_methods import TableModels
from conjframe._models.base import Model
from conjframe._models.registry import MODELS
from conjframe._plan.fields import Field, Rank
from conjframe._schema.posterior import PosteriorSchema

HEADER = "| call | data | `obs_` | `prior_`, `post_` | default prior | predictive |\n"
#: The name of each model's predictive distribution.
PREDICTIVES = {
    "beta": "a mixture of betas",
    "beta_binomial": "beta-binomial",
    "beta_negative_binomial": "beta negative binomial",
    "dirichlet_categorical": "Dirichlet-multinomial",
    "gamma": "a mixture of gammas",
    "gamma_exponential": "Lomax",
    "gamma_known_rate": "a mixture of gammas",
    "gamma_known_shape": "beta prime",
    "gamma_pareto": "log-Lomax",
    "gamma_poisson": "negative binomial",
    "hurdle": "a sum of gamma amounts",
    "hypergeometric": "beta-binomial",
    "inverse_gamma_known_shape": "beta prime",
    "linear_regression": "Student t",
    "log_normal": "log-Student t",
    "multivariate_normal": "multivariate t",
    "multivariate_normal_known_covariance": "multivariate normal",
    "multivariate_normal_known_mean": "multivariate t",
    "normal": "Student t",
    "normal_known_mean": "Student t",
    "normal_known_variance": "normal",
    "pareto_uniform": "uniform with a Pareto tail",
    "von_mises_known_concentration": "a mixture of von Mises",
    "von_mises_known_direction": "a mixture of von Mises",
    "weibull_known_shape": "Burr XII",
}


def _format_calls(model: Model[Any]) -> str:
    signatures = []
    for name, method in vars(TableModels).items():
        if getattr(method, "__module__", None) == type(model).__module__:
            arguments = [
                p.name + "=" * (p.default is not p.empty or p.kind is p.KEYWORD_ONLY)
                for p in inspect.signature(method.__wrapped__).parameters.values()
                if p.name != "options"
            ]
            signatures.append(f"`{name}({', '.join(arguments)})`")
    return "<br>".join(signatures)


def _format_columns(fields: Sequence[Field]) -> str:
    suffixes = {Rank.SCALAR: "", Rank.VECTOR: "__*", Rank.MATRIX: "[]"}
    return ", ".join(f"`{field.name}{suffixes[field.rank]}`" for field in fields)


def _format_predictive(model: Model[Any]) -> str:
    arguments = ", ".join(f"`{input_name}=`" for input_name in model.prediction_inputs)
    return PREDICTIVES[model.name] + (f" ({arguments})" if arguments else "")


def build_model_table() -> str:
    lines = [HEADER, "|---" * 6 + "|\n"]
    for _, model_class in sorted(MODELS.items()):
        schema = PosteriorSchema(model := model_class(("a", "b")), model.family)
        cells = [
            _format_calls(model),
            inspect.getmodule(model_class).__doc__.splitlines()[0].rstrip("."),
            _format_columns(schema.statistic_fields + schema.constant_fields),
            _format_columns(schema.parameter_fields),
            "estimated from the table"
            if model.get_empirical_prior()
            else f"`{model.get_default_prior()!r}`",
            _format_predictive(model),
        ]
        lines.append(f"| {' | '.join(cells)} |\n")
    return "".join(lines)


if __name__ == "__main__":
    page_path = Path(__file__).with_name("models.md")
    table_pattern = re.escape(HEADER) + r"(\|.*\n)*"
    page_path.write_text(
        re.sub(table_pattern, lambda _: build_model_table(), page_path.read_text())
    )
