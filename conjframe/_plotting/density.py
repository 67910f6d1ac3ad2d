"""`plot.density`: prior, scaled likelihood and posterior curves on one Axes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from matplotlib.axes import Axes

from conjframe._core.arguments import to_list, validate_choice
from conjframe._distributions.base import Univariate
from conjframe._plotting import canvas, curves
from conjframe._plotting.curves import CurveKind, CurveQuantiles, Viewport
from conjframe._plotting.formatting import IMPROPER_REASON
from conjframe._plotting.likelihood import LikelihoodCurve
from conjframe._plotting.quantity import PlotRequest
from conjframe.exceptions import ArgumentError

_LABELS: dict[CurveKind, str] = {
    "prior": "prior",
    "likelihood": "likelihood (scaled)",
    "posterior": "posterior",
}
_TITLE_WORDS = {"prior": "before", "posterior": "after"}


def plot_density(
    request: PlotRequest, show: CurveKind | Sequence[CurveKind], ax: Axes | None
) -> Axes:
    quantity, rows, kinds = request.quantity, request.read_rows(), to_list(show)
    for kind in kinds:
        validate_choice("show", kind, _LABELS)
    if not kinds:
        raise ArgumentError('show= needs one or more of "prior", "likelihood" and "posterior".')
    marginals = quantity.read_marginals(rows.batch)
    selected, series, notes = curves.select_series(rows, marginals, request.top, IMPROPER_REASON)
    if not series:
        return canvas.draw_empty(ax, *notes)

    dists: dict[tuple[CurveKind, int], tuple[Univariate, CurveQuantiles]] = {}
    likelihoods: dict[int, LikelihoodCurve] = {}
    for index, item in enumerate(series):
        batch = selected.take_rows(np.array([item.row])).batch
        scalar = replace(quantity, of=item.marginal) if len(marginals) > 1 else quantity
        prior, post = scalar.read_marginal(batch, "prior_"), scalar.read_marginal(batch)
        dists["posterior", index] = post, (quantiles := CurveQuantiles.from_distribution(post))
        if "prior" in kinds and prior.is_proper().all():
            dists["prior", index] = prior, CurveQuantiles.from_distribution(prior)
        elif "prior" in kinds:
            notes.append("An improper prior has no curve.")
        if "likelihood" not in kinds:
            continue
        if not scalar.has_data(batch).all():
            notes.append("Without evidence, the posterior is the prior.")
        elif likelihood := LikelihoodCurve.from_row(scalar, batch, quantiles):
            likelihoods[index] = likelihood
        else:
            notes.append("The likelihood of this quantity alone is not available.")

    posteriors = [quantiles for (kind, _), (_, quantiles) in dists.items() if kind == "posterior"]
    priors = [quantiles for (kind, _), (_, quantiles) in dists.items() if kind == "prior"]
    view = Viewport.from_quantiles(priors if kinds == ["prior"] and priors else posteriors, post)
    ranges = [(curve.mode, curve.mode) for curve in likelihoods.values()]
    ranges += [curve.bulk for curve in likelihoods.values()]
    view = view.extend_limits(ranges + [q.compute_limits(log=view.log) for q in priors])
    drawn = [curves.build_curve(*k, *dists[k], view) for k in dists if k[0] in kinds]
    drawn += [curve.build_curve(index, view) for index, curve in likelihoods.items()]
    if not drawn:
        return canvas.draw_empty(ax, *notes)
    if not all(view.contains_point(curve.mode) for curve in likelihoods.values()):
        notes.append("The likelihood peaks outside this range.")
    if likelihoods and not isinstance(quantity.read_distribution(selected.batch), Univariate):
        notes.append("The likelihood averages over any other parameters.")
    notes.append(curves.format_low_prior_note(drawn, "prior"))

    axis_label = quantity.format_axis_label(selected.batch)
    ax = canvas.prepare_axes(ax)
    legend = curves.draw_curves(ax, view, drawn, _LABELS, series)
    canvas.add_legend(ax, legend, rows.heading * (len(selected) > 1))
    canvas.format_axis(ax.xaxis, axis_label + " (log scale)" * view.log, integer=view.integer)
    words = [word for kind, word in _TITLE_WORDS.items() if any(c.kind == kind for c in drawn)]
    heading = f"Belief {' and '.join(words)} the evidence" if words else "What the evidence says"
    return canvas.set_title(ax, curves.format_title(heading, selected), *notes)
