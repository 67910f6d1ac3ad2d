"""`plot.predictive`: prior and posterior predictive distributions with the observed values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from conjframe._core.arguments import validate_keywords
from conjframe._core.arrays import Array
from conjframe._distributions.base import CountDistribution, Univariate
from conjframe._operations.predict import PredictionOptions, PredictionSpec
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import create_inputs
from conjframe._plotting import canvas, curves
from conjframe._plotting.curves import CurveKind, CurveQuantiles, Viewport
from conjframe._plotting.formatting import format_label, format_number, format_probability
from conjframe._plotting.quantity import PlotQuantity, PlotRequest, wrap_angles

_LABELS: dict[CurveKind, str] = {"prior": "prior predictive", "posterior": "posterior predictive"}
_OMIT_REASON = "with too little evidence, or a null input, for a prediction"


def plot_predictive(
    request: PlotRequest, observed: Any, options: PredictionOptions, prior: bool, ax: Axes | None
) -> Axes:
    quantity, model = request.quantity, request.quantity.schema.model
    model.validate_operation("predict")
    validate_keywords("plot.predictive", options, PredictionOptions.__annotations__)
    arguments, defaulted = _fill_default_inputs(request, options)
    spec = PredictionSpec(quantity.schema, arguments)
    observed_inputs = {} if observed is None else model.get_observed_inputs(observed)
    rows = request.read_rows(**spec.inputs, **create_inputs(observed_inputs))
    rows = replace(rows, batch=_round_sizes(rows.batch, quantity, defaulted))

    def build_marginals(batch: Batch, prefix: str) -> dict[str, Univariate]:
        inputs, parameters = spec.read_inputs(batch), quantity.read_distribution(batch, prefix)
        dist = spec.build_predictive(parameters, inputs, spec.read_dispersion(batch))
        return dist.get_marginals(quantity.of)

    marginals = build_marginals(rows.batch, "post_")
    selected, series, notes = curves.select_series(rows, marginals, request.top, _OMIT_REASON)
    if not series:
        return canvas.draw_empty(ax, *notes)

    batch, inputs = selected.batch, spec.read_inputs(selected.batch)
    read_outcome = partial(_read_outcome, quantity) if observed is None else model.read_observed
    outcomes = read_outcome(batch, inputs)
    joint = spec.build_predictive(quantity.read_distribution(batch), inputs, None)
    order = list(joint.get_marginals(None))
    outcomes = np.broadcast_to(outcomes, (len(order), len(selected)))
    values = np.array([outcomes[order.index(item.marginal), item.row] for item in series])

    prefixes: dict[CurveKind, str] = {"posterior": "post_"}
    prefixes |= {"prior": "prior_"} if prior else {}
    dists: dict[tuple[CurveKind, int], tuple[Univariate, CurveQuantiles]] = {}
    for kind, prefix in prefixes.items():
        predictions = build_marginals(batch, prefix)
        for index, item in enumerate(series):
            dist = predictions[item.marginal][item.row : item.row + 1]
            if not dist.is_proper().all():
                notes.append("An improper prior predicts nothing.")
                continue
            dists[kind, index] = dist, CurveQuantiles.from_distribution(dist)
            if (zero := _compute_zero_mass(dist)) > 5e-4:
                percent, scope = format_probability(zero), f" for {item.label}" * (len(series) > 1)
                notes.append(f"Exactly 0 has a {kind} chance of {percent}{scope}.")

    posteriors = [dists["posterior", index][1] for index in range(len(series))]
    view = Viewport.from_quantiles(posteriors, dists["posterior", 0][0])
    priors = [q.compute_limits(log=view.log) for key, (_, q) in dists.items() if key[0] == "prior"]
    if view.circular:
        values = wrap_angles(values, (view.low + view.high) / 2)
    view = view.extend_limits([*((x, x) for x in values[np.isfinite(values)]), *priors])
    drawn = [curves.build_curve(*key, *dist, view) for key, dist in dists.items()]
    notes.append(curves.format_low_prior_note(drawn, "prior predictive"))

    ax, multiple = canvas.prepare_axes(ax), len(series) > 1
    entries = curves.draw_curves(ax, view, drawn, _LABELS, series)
    markers = {}
    for index in np.flatnonzero(np.isfinite(values)).tolist():
        value, colour = values[index], canvas.get_colour(index) if multiple else "C3"
        if view.low <= value <= view.high:
            line = ax.axvline(value, color=colour, ls="-.", lw=1.4, gid="observed")
            # Use enough significant digits to resolve the value within the viewport.
            digits = 3 + int(np.log10(max(10 * abs(value) / (view.high - view.low or 1), 1)))
            shown = format_number(value, 15 if value.is_integer() else digits)
            name = "observed" if multiple else f"observed: {shown}"
            if multiple:
                # Use a grey legend handle, since the entry applies to every series.
                (line,) = ax.plot([], [], color=canvas.GREY, ls="-.", lw=1.4)
            markers[name] = line
        else:
            notes.append(f"The observed {format_number(value, 6)} lies outside this range.")
    entries += [(line, name) for name, line in markers.items()]
    canvas.add_legend(ax, entries, rows.heading * (len(selected) > 1))
    marginal = "" if len(marginals) > 1 else series[0].marginal
    axis_label = _format_axis_label(quantity, inputs, marginal)
    canvas.format_axis(ax.xaxis, axis_label + " (log scale)" * view.log, integer=view.integer)
    heading = curves.format_title("What new data may look like", selected)
    return canvas.set_title(ax, heading, *notes)


def _fill_default_inputs(request: PlotRequest, options: PredictionOptions) -> tuple[Any, list[str]]:
    """Default each prediction input to its `pred_` column, or else to its `obs_` column.

    Also return the names of the inputs that default to an `obs_` column.
    """
    model, prefix = request.quantity.schema.model, request.quantity.schema.prefix
    arguments: Any = {name: value for name, value in options.items() if value is not None}
    defaulted = []
    for name, spec in model.prediction_inputs.items():
        if request.source.table.has_column(recorded := f"{prefix}pred_{spec.column}"):
            arguments.setdefault(name, recorded)
        elif name in model.observation_statistics and name not in arguments:
            arguments[name] = f"{prefix}obs_{model.observation_statistics[name]}"
            defaulted.append(name)
    return arguments, defaulted


def _round_sizes(batch: Batch, quantity: PlotQuantity, defaulted: list[str]) -> Batch:
    """Round weighted `obs_` sizes that must be integers, and replace a size of 0 with NaN."""
    columns = dict(batch.columns)
    for name in defaulted:
        size = batch.read_numbers(name)
        domain = quantity.schema.model.prediction_inputs[name].domain
        size = np.where(domain.is_outside(size), size.round(), size)
        columns[name] = pl.Series(np.where(size > 0, size, np.nan))
    return Batch(batch.inputs, columns, batch.row_count)


def _read_outcome(quantity: PlotQuantity, batch: Batch, inputs: Values) -> Array:
    """Return each row's observed count if its size equals the predicted size, otherwise NaN."""
    names = quantity.schema.model.observation_statistics
    statistics = quantity.read_statistics(batch)
    if "observed" not in names:
        return np.full(batch.row_count, np.nan)
    matches = [inputs[key] == statistics[name] for key, name in names.items() if key in inputs]
    comparable = np.all([quantity.has_data(batch), *matches], axis=0)
    return np.where(comparable, statistics[names["observed"]], np.nan)


def _compute_zero_mass(dist: Univariate) -> float:
    """Compute the point mass at 0 of a distribution that is plotted as a density."""
    is_count = isinstance(dist, CountDistribution)
    return 0.0 if is_count else float(np.add(*dist.compute_tails(np.zeros(1)))[0] - 1)


def _format_axis_label(quantity: PlotQuantity, inputs: Values, marginal: str) -> str:
    model = quantity.schema.model
    outcome = format_label(marginal) or model.observation_statistics.get("observed", "new data")
    terms = [
        f"{name} = {format_number(values[0], 6)}" if np.ptp(values) == 0 else f"each row's {name}"
        for name, values in inputs.items()
        if name in model.prediction_inputs and values.ndim == 1
    ]
    return outcome + f" ({', '.join(terms)})" * bool(terms)
