"""The classes of classic PySpark that Spark Connect leaves out, but for RDDs."""
