"""The names of `delta` itself."""

from typing import Any

from favilla._delta.tables import DeltaTable

__all__ = ["DeltaTable", "__version__", "configure_spark_with_delta_pip"]

# The release of Delta Lake whose interface this is.
__version__ = "4.0.0"


def configure_spark_with_delta_pip(
    spark_session_builder: Any, extra_packages: list[str] | None = None
) -> Any:
    """Delta needs no package. The others are accepted if their work is built in too."""
    if not extra_packages:
        return spark_session_builder
    return spark_session_builder.config("spark.jars.packages", ",".join(extra_packages))
