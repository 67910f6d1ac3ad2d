"""Cancellation rates by route in a SQL database, through Ibis. Only one row per route is fetched.

Usage: python examples/sql_routes.py [URL], such as postgres://user@localhost/flights
"""

import sys
from pathlib import Path

import ibis
import polars as pl

import conjframe as cf

months = ibis.memtable(pl.read_csv(Path(__file__).parent / "data/route_months.csv").to_arrow())
if len(sys.argv) > 1:  # without a URL, Ibis runs the query in DuckDB
    months = ibis.connect(sys.argv[1]).create_table("route_months", months, temp=True)

routes = cf.bayes(months).beta_binomial(
    "cancelled", trials="flights", by="route", prior=cf.Beta(1, 39)
)
routes = cf.bayes(routes).summary(level=None)  # the mean and sd also compile to SQL
Path("routes.sql").write_text(ibis.to_sql(routes))  # for a dbt model or a scheduled query

top_routes = routes.order_by(ibis.desc("post_mean")).limit(3).to_polars()
for row in top_routes.bayes.summary().iter_rows(named=True):
    print("{route}  {post_mean:.1%}  {post_lower_95:.1%} to {post_upper_95:.1%}".format(**row))
