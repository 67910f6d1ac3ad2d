"""Delay rates by route and carrier on Spark, and each route's carrier with the lowest rate.

Usage: python examples/spark_routes.py [MASTER [OUTPUT_DIRECTORY]]
"""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

import conjframe as cf
import conjframe.spark  # adds .bayes to Spark DataFrames

master = sys.argv[1] if len(sys.argv) > 1 else "local[2]"
output_directory = sys.argv[2] if len(sys.argv) > 2 else "carriers"

# Bind to the loopback address, and run workers with this interpreter so they can import conjframe.
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "4"}
spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()

source_path = Path(__file__).resolve().parent / "data/route_months.csv"
months = spark.read.csv(str(source_path), header=True, inferSchema=True)
keys = ["route", "carrier"]
(
    # The model call is a native Spark aggregation. The later operations run on the executors.
    months.bayes.beta_binomial("delayed", trials="arrived", by=keys, prior=cf.Beta(5, 15))
    .bayes.summary()
    .bayes.compare("carrier", within="route", best="lowest")
    .bayes.draw_predictive(trials=100, seed=7, key=keys)
    .write.parquet(output_directory, mode="overwrite")
)

carriers = spark.read.parquet(output_directory).where("route = 'JFK-LAX'").orderBy("post_mean")
carriers.select("carrier", "obs_trials", "post_mean", "post_prob_best").show()
