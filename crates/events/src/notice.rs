//! Messages for the person at the client, from the driver or from any task.
//!
//! [`tell`] finds its session through the thread. Work that moves to another thread takes [`Notices::current`] along.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    /// A session shows the first notice of each topic, however many tasks and queries send one.
    pub topic: String,
    pub text: String,
}

/// Where notices go. The default is the log of this process.
#[derive(Clone, Default)]
pub struct Notices(Option<Arc<dyn Fn(Notice) + Send + Sync>>);

thread_local! {
    static CURRENT: RefCell<Notices> = const { RefCell::new(Notices(None)) };
}

/// Shows `text` to the person whose query this thread works for, unless they have heard of `topic`.
pub fn tell(topic: impl Display, text: impl Display) {
    Notices::current().tell(topic, text);
}

/// Like [`tell`], for a text that is its own topic.
pub fn say(text: impl Display) {
    tell(&text, &text);
}

impl Notices {
    pub fn to(receive: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(receive)))
    }

    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn tell(&self, topic: impl Display, text: impl Display) {
        match &self.0 {
            Some(receive) => receive(Notice { topic: topic.to_string(), text: text.to_string() }),
            None => tracing::warn!("{text}"),
        }
    }

    /// Sends the notices of `work` here.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Notices);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }

        let _outer = Restore(CURRENT.replace(self.clone()));
        work()
    }

    /// Enters for each poll of `work`.
    pub async fn follow<F: Future>(self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|context| self.enter(|| work.as_mut().poll(context))).await
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notices")
    }
}
