"""The processes that run Python functions for the engine, whose side is `crates/python`.

`start` leads to `parent`, which forks the workers. Each runs `serve.serve`, and `calls` picks the
code for a task. All that depends on the client's internals is in `client`.
"""
