"""RDDs, compiled to the engine's plans.

An RDD is a source and the Python steps that follow it. The steps run pipelined in one `mapInArrow`,
whose rows are blocks: pickled lists of elements. A shuffle is the engine's, by each block's target
partition. Start reading at `core.Core`; `tasks` and `shuffling` are what runs in the workers.
"""
