"""Table methods for decisions: A/B tests, ranks, q-values and Thompson sampling."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from conjframe._api.base import TableNamespace
from conjframe._backends.dispatch import create_backend, create_local_backend
from conjframe._backends.pandas.conversion import restore_dtype
from conjframe._core.arguments import Data, Key, Keys
from conjframe._distributions.base import LevelScores, resolve_quantity
from conjframe._distributions.sampling import SamplingSpec
from conjframe._operations.base import ColumnNamer
from conjframe._operations.decisions import compare, rank
from conjframe._operations.decisions.base import Best, GroupSpec, get_sign
from conjframe._operations.decisions.candidates import CandidateArms
from conjframe._operations.decisions.thompson import build_selection_transform
from conjframe._operations.summary import Levels
from conjframe._plan.backend import Backend
from conjframe._plan.inputs import create_key_inputs, get_column_name
from conjframe._schema.detection import detect_schema
from conjframe._schema.names import parse_suffix
from conjframe.exceptions import ArgumentError


class DecisionMethods[F](TableNamespace[F]):
    def compare(
        self,
        arm: Key,
        *,
        within: Keys | None = None,
        control: object = None,
        best: Best = "highest",
        margin: Data = 0.0,
        value: Data = 1.0,
        level: Levels = 0.95,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compare the arms of each experiment, as in an A/B test.

        Parameters
        ----------
        arm
            The column that identifies the arm. Its values must be unique within an experiment.
        within
            Key columns that identify the experiment. By default, the table is one experiment.
        control
            The value of `arm` that identifies the control arm.
        best
            Whether the "highest" or the "lowest" quantity is best.
        margin
            The amount by which an arm must beat the control, in the units of the quantity: a number
            or a column. Requires `control`.
        value
            A positive reward that multiplies the quantity of each arm: a number or a column.
        level
            The probability of the credible intervals (at most 0.9999), a list of probabilities, or
            None for no intervals.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_prob_best` and `post_expected_loss`. With `control`, the other arms
            also get `post_prob_beats_control`; `post_diff_mean`, `post_diff_lower_95` and
            `post_diff_upper_95` for arm - control; and `post_lift_median`, `post_lift_lower_95` and
            `post_lift_upper_95` for arm / control - 1. All are null in an experiment that has an
            improper posterior.

        Examples
        --------
        >>> test = ads.bayes.compare("ad", control="b")
        >>> test.select(pl.col("post_prob_best", "post_lift_median").round(4)).row(0)
        (0.9998, 7.0332)
        """
        spec = GroupSpec(create_key_inputs("within", within), resolve_quantity(of, values), suffix)
        operation = compare.build_compare(spec, arm, control, best, margin, value, level)
        return self._apply_operation("compare", operation, name)

    def rank(
        self,
        *,
        within: Keys | None = None,
        top: int | Sequence[int] | None = None,
        level: Levels = 0.95,
        best: Best = "highest",
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compute the posterior rank of each row in its group. Rank 1 is best.

        Parameters
        ----------
        within
            Key columns that define the groups. By default, the table is one group.
        top
            A count k, or a list of counts, for the probability of being among the best k rows.
        level
            The probability of the credible interval (at most 0.9999), a list of probabilities, or
            None for no interval.
        best
            Whether the "highest" or the "lowest" quantity is best.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_rank_mean`, `post_rank_lower_95` and `post_rank_upper_95`; `top=10`
            adds `post_prob_top_10`. A row with an improper posterior gets nulls and is excluded
            from the ranking.

        Examples
        --------
        >>> ads.bayes.rank(top=1)["post_prob_top_1"].round(4).to_list()
        [0.9998, 0.0002]
        """
        spec = GroupSpec(create_key_inputs("within", within), resolve_quantity(of, values), suffix)
        return self._apply_operation("rank", rank.build_rank(spec, top, level, best), name)

    def q_value(
        self,
        *,
        above: Data | None = None,
        below: Data | None = None,
        within: Keys | None = None,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compute q-values, which control the false discovery rate of a threshold test.

        Among the rows of a group with a q-value of at most 0.05, the expected proportion of false
        hypotheses is at most 5%. Exactly one of `above` and `below` is required.

        Parameters
        ----------
        above
            A number or a column, for the hypothesis that the quantity is greater than it.
        below
            A number or a column, for the hypothesis that the quantity is less than it.
        within
            Key columns that define the groups. By default, the table is one group.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_q_value`.

        Examples
        --------
        >>> ads.bayes.q_value(above=0.045)["post_q_value"].round(3).to_list()
        [0.0, 0.122]
        """
        spec = GroupSpec(create_key_inputs("within", within), resolve_quantity(of, values), suffix)
        return self._apply_operation("q_value", rank.build_q_value(spec, above, below), name)

    def thompson[U](
        self,
        arm: Key,
        units: U,
        *,
        key: Keys,
        within: Keys | None = None,
        seed: int | None = None,
        top: int | None = None,
        propensity: bool = False,
        arms: Iterable[Any] | None = None,
        best: Best = "highest",
        value: Data = 1.0,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> U:
        """Assign an arm to each unit by Thompson sampling.

        A unit's assignment depends only on `seed`, its `key` and the posteriors of its segment. The
        posterior table must be local, and is collected if it is lazy.

        Parameters
        ----------
        arm
            The column that identifies the arm. Its values must be unique within a segment.
        units
            A table with a row for each unit to assign, such as a user.
        key
            The columns of `units` that identify a unit.
        within
            Key columns of both tables that define segments. The candidate arms of a unit are the
            rows of its segment. By default, all rows are candidates.
        seed
            The random seed. By default, one is chosen at the call.
        top
            The number of arms to select, returned as a list with the best first. By default, one
            arm is returned as a scalar.
        propensity
            Whether to add the probability that each selected arm would be selected.
        arms
            Arms that are candidates in every segment, including new arms. An arm without a row is
            sampled from the prior, which must be the same in all rows.
        best
            Whether the "highest" or the "lowest" quantity is best.
        value
            A positive reward that multiplies the draw of each arm: a number or a column.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            `units` with the selected arm, in a column named like `arm`, and optionally
            `propensity`.

        Examples
        --------
        >>> users = pl.DataFrame({"user": [1, 2, 3]})
        >>> ads.bayes.thompson("ad", users, key="user", seed=7)["ad"].to_list()
        ['a', 'a', 'a']
        """
        table = create_local_backend(self._frame, "thompson")
        unit_table: Backend[U] = create_backend(units, "thompson", "units")
        schema, arm_name = detect_schema(table.column_names, name), get_column_name(arm)
        namer = ColumnNamer("", parse_suffix(suffix))
        names = [*map(namer.format_name, [arm_name or "arm", "propensity"][: 1 + propensity])]
        if existing := list(filter(unit_table.has_column, names)):
            raise ArgumentError(f"units already has {existing[0]!r}. Drop it, or pass suffix=.")
        sampling, sign = SamplingSpec(None, seed, [] if key is None else key), get_sign(best)
        spec = GroupSpec(create_key_inputs("within", within), resolve_quantity(of, values), suffix)
        with np.errstate(all="ignore"):
            candidates = CandidateArms(table.collect_batch, schema, spec, arm, value, arms)
            top_count = None if top is None else rank.parse_top(top)
            transform = build_selection_transform(candidates, sampling, top_count, sign, names)
        result = unit_table.apply_transform(transform)
        if isinstance(result, pd.DataFrame) and isinstance(self._frame, pd.DataFrame) and not top:
            result[names[0]] = restore_dtype(result[names[0]], self._frame.get(arm_name))
        return result
