//! What a session has for its Python workers: registered functions, data sources and artifacts.

mod sources;

use std::collections::BTreeMap;
use std::sync::Arc;

use favilla_common::{Config, names};
use favilla_plan::{Purpose, PythonFunction};
use favilla_python::depot::Item;
use favilla_python::settings::ARTIFACTS;

use crate::views::next_version;
use crate::{Context, Session};

/// By name in lower case.
type Functions = BTreeMap<String, Arc<PythonFunction>>;

#[derive(Clone, Default)]
pub(crate) struct Registered {
    functions: Functions,
    table_functions: Functions,
    sources: Functions,
    /// By the name that the client gave, such as `pyfiles/helpers.py`.
    artifacts: BTreeMap<String, Arc<Item>>,
}

impl Registered {
    /// Tasks learn of the artifacts through their settings.
    pub fn list_artifacts(&self, config: &mut Config) {
        if !self.artifacts.is_empty() {
            let listed: BTreeMap<_, _> = self.artifacts.iter().map(|(name, item)| (name, &item.name)).collect();
            config.set(ARTIFACTS, &serde_json::json!(listed).to_string()).ok();
        }
    }
}

impl Session {
    pub fn register_python(&self, function: Arc<PythonFunction>) {
        self.change_python(|registered| {
            let functions = match function.purpose {
                Purpose::Table => &mut registered.table_functions,
                Purpose::Source => &mut registered.sources,
                _ => &mut registered.functions,
            };
            functions.insert(names::fold(&function.name).into(), function);
        });
    }

    pub fn add_artifact(&self, name: String, content: Arc<Item>) {
        self.change_python(|registered| registered.artifacts.insert(name, content));
    }

    pub fn has_artifact(&self, name: &str) -> bool {
        self.state.lock().python.artifacts.contains_key(name)
    }

    fn change_python<T>(&self, change: impl FnOnce(&mut Registered) -> T) -> T {
        let mut state = self.state.lock();
        state.routines.version = next_version();
        change(Arc::make_mut(&mut state.python))
    }
}

impl Context {
    /// Starts Python where tasks will need it.
    pub fn warm_python(&self) {
        self.session.engine.backend.warm_python(self.config());
    }

    pub(crate) fn find_python_function(&self, name: &[String], as_table: bool) -> Option<Arc<PythonFunction>> {
        let (Registered { functions, table_functions, .. }, (own, qualifier)) =
            (&*self.state.python, name.split_last()?);
        let function = if as_table { table_functions } else { functions }.get(&*names::fold(own))?;
        crate::routines::is_session(qualifier).then(|| function.clone())
    }

    pub(crate) fn python_function_names(&self) -> impl Iterator<Item = &String> {
        self.state.python.functions.keys().chain(self.state.python.table_functions.keys())
    }

    /// `own` is in lower case. Gives whether there was one.
    pub(crate) fn drop_python_function(&self, own: &str) -> bool {
        self.session.change_python(|all| all.functions.remove(own).or(all.table_functions.remove(own)).is_some())
    }
}
