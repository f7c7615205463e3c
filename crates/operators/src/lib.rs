//! Physical operators, and the adapter that runs our functions in DataFusion.
