//! The failures of Python code and of its processes.

favilla_common::conditions! {
    raised(traceback: Text) = Python, "PYTHON_EXCEPTION", "38000",
        "A Python function failed:\n{traceback}";

    worker_lost(reason: Text) = Spark, "FAVILLA_PYTHON_WORKER_LOST", "38000",
        "The Python worker exited unexpectedly: {reason}. The executor's log has what it printed.";

    worker_silent(seconds: Text) = Spark, "FAVILLA_PYTHON_WORKER_SILENT", "38000",
        "A Python worker gave nothing for {seconds} s, which is its idle timeout, so it was ended.";

    cannot_start(python: Text, reason: Text) = Runtime, "FAVILLA_PYTHON_UNAVAILABLE", "38000",
        "Python workers cannot be started with {python}: {reason}.";

    wrong_types(operation: Text, outputTypes: Text, actualDataTypes: Text) = Spark, "ARROW_TYPE_MISMATCH", "42K0G",
        "{operation} should give {outputTypes}, but gave {actualDataTypes}.";

    invalid_result(function: Text, reason: Text) = Runtime, "FAVILLA_INVALID_PYTHON_RESULT", "38000",
        "The result of {function} does not fit its type: {reason}.";

    cannot_keep(reason: Text) = Spark, "FAVILLA_CANNOT_KEEP_FILE", "58030",
        "A file for Python workers could not be kept: {reason}.";
}
