"""The table of marginal likelihoods by model name."""

from conjframe._core.messages import format_list
from conjframe._fitting.likelihoods.base import Likelihood
from conjframe._fitting.likelihoods.beta_binomial import BetaLikelihood
from conjframe._fitting.likelihoods.dirichlet_categorical import DirichletLikelihood
from conjframe._fitting.likelihoods.gamma_poisson import ExponentialLikelihood, GammaLikelihood
from conjframe._fitting.likelihoods.normal import LogNormalLikelihood, NormalLikelihood
from conjframe._fitting.likelihoods.normal_known_variance import KnownVarianceLikelihood
from conjframe.exceptions import ArgumentError

_LIKELIHOODS: dict[str, type[Likelihood]] = {
    "beta_binomial": BetaLikelihood,
    "dirichlet_categorical": DirichletLikelihood,
    "gamma_exponential": ExponentialLikelihood,
    "gamma_poisson": GammaLikelihood,
    "log_normal": LogNormalLikelihood,
    "normal": NormalLikelihood,
    "normal_known_variance": KnownVarianceLikelihood,
}


def get_likelihood(model_name: str) -> type[Likelihood]:
    if model_name not in _LIKELIHOODS:
        raise ArgumentError(
            f"The prior of {model_name} cannot be fitted: pass an explicit prior=. "
            f"Fitting is supported for {format_list(sorted(_LIKELIHOODS))}."
        )
    return _LIKELIHOODS[model_name]
