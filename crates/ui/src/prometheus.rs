//! The executors' totals in Prometheus's text format, under the names that Spark gives them.

use favilla_status::{Application, EXECUTOR_MEASURES};

pub(crate) fn metrics(app: &Application) -> String {
    let label = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let application = format!("application_id=\"{}\",application_name=\"{}\"", label(&app.id), label(&app.name));
    let mut text = String::new();
    for (name, measure) in EXECUTOR_MEASURES {
        text +=
            &format!("# TYPE metrics_executor_{name} {}\n", if name.ends_with("_total") { "counter" } else { "gauge" });
        for (id, executor) in app.executors.iter().filter(|(_, executor)| executor.removed.is_none()) {
            text += &format!(
                "metrics_executor_{name}{{{application},executor_id=\"{}\"}} {}\n",
                label(id),
                measure(executor)
            );
        }
    }
    text
}
