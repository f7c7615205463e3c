"""The start-up file of `favilla shell`: the names that it defines are the prompt's."""

import os
import runpy

from pyspark.sql import SparkSession

try:
    spark = SparkSession.builder.getOrCreate()
except RuntimeError as error:
    os.write(2, f"favilla: {error}\n".encode())
    os._exit(1)  # The prompt would swallow a SystemExit.

sql = spark.sql
if hasattr(spark, "sparkContext"):
    sc = spark.sparkContext
    print(f"Favilla on {sc.master}. The session is `spark`, and its context is `sc`.")
else:
    print("Connected to a remote server. The session is `spark`.")

if os.path.isfile(_startup := os.environ.get("FAVILLA_USER_STARTUP", "")):
    globals().update(runpy.run_path(_startup, globals(), "__main__"))
